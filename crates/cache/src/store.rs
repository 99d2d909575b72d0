//! The cache's folder. Files appear in it by rename, and are checked against a digest when read.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use borsh::{BorshDeserialize, BorshSerialize};
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};

use crate::Digest;
use crate::files::Status;

/// The layout of the folder and of its records. Another layout gets another folder, and so does a
/// release that must not trust what earlier ones stored: see `migration.rs`.
const FORMAT: &str = "v2";
/// Tells backup programs to pass over the folder.
pub(crate) const TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n";
const BLOCK_SIZE: u64 = 4096;
const REDATING_TIME: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub(crate) enum Shelf {
    Entry(u8),
    Note,
    Blob,
}

pub(crate) struct Store {
    pub(crate) root: PathBuf,
    /// What this process has added.
    growth: AtomicU64,
}

/// Held until it is dropped or the process ends.
pub struct Lock {
    _file: File,
}

pub(crate) fn size_on_disk(length: u64) -> u64 {
    length.next_multiple_of(BLOCK_SIZE)
}

impl Store {
    pub(crate) fn new(folder: &Path) -> Self {
        Self { root: folder.join(FORMAT), growth: AtomicU64::new(0) }
    }

    pub(crate) fn grow(&self, bytes: u64) {
        self.growth.fetch_add(bytes, Ordering::Relaxed);
    }

    pub(crate) fn take_growth(&self) -> u64 {
        self.growth.swap(0, Ordering::Relaxed)
    }

    fn path(&self, name: Digest, shelf: Shelf) -> PathBuf {
        let name = name.to_string();
        let (folder, name) = name.split_at(2);
        self.root.join(match shelf {
            Shelf::Entry(variant) => format!("{folder}/{name}.{variant}"),
            Shelf::Note => format!("{folder}/{name}.note"),
            Shelf::Blob => format!("{folder}/{name}.blob"),
        })
    }

    /// The cache's own folder is the user's alone, unless they made it themselves.
    pub(crate) fn create(&self) -> io::Result<()> {
        if self.root.is_dir() {
            return Ok(());
        }
        let folder = self.root.parent().expect("the root is in the cache's folder");
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        fs::create_dir_all(&self.root)?;
        fs::write(self.root.join("CACHEDIR.TAG"), TAG)
    }

    fn write(&self, path: &Path, parts: &[&[u8]]) -> io::Result<()> {
        let folder = path.parent().expect("files are in folders");
        self.create()?;
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::Builder::new();
        let mut draft = draft.permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
        for part in parts {
            // Through the file itself, so that an error does not name the draft.
            draft.as_file_mut().write_all(part)?;
        }
        let replaced = fs::metadata(path).map_or(0, |file| size_on_disk(file.len()));
        draft.persist(path)?;
        let size = size_on_disk(parts.iter().map(|part| part.len() as u64).sum());
        self.grow(size.saturating_sub(replaced));
        Ok(())
    }

    pub(crate) fn write_record(
        &self,
        name: Digest,
        shelf: Shelf,
        value: &impl BorshSerialize,
    ) -> io::Result<()> {
        let bytes = borsh::to_vec(value)?;
        self.write(&self.path(name, shelf), &[&seal(name, &bytes).0, &bytes])
    }

    /// Does not count as a use.
    pub(crate) fn peek(&self, name: Digest, shelf: Shelf) -> Option<Vec<u8>> {
        let (mut file, mut sum) = (File::open(self.path(name, shelf)).ok()?, Digest([0; 32]));
        let mut bytes = Vec::new();
        file.read_exact(&mut sum.0).and_then(|()| file.read_to_end(&mut bytes)).ok()?;
        (seal(name, &bytes) == sum).then_some(bytes)
    }

    pub(crate) fn peek_record<T: BorshDeserialize>(&self, name: Digest, shelf: Shelf) -> Option<T> {
        borsh::from_slice(&self.peek(name, shelf)?).ok()
    }

    pub(crate) fn read_record<T: BorshDeserialize>(&self, name: Digest, shelf: Shelf) -> Option<T> {
        self.peek_record(name, shelf).inspect(|_| self.mark_used(name, shelf))
    }

    /// Writes over a blob that is there, which mends it if it was damaged.
    pub(crate) fn write_blob(&self, bytes: &[u8]) -> io::Result<Digest> {
        let digest = Digest::of(bytes);
        self.write(&self.path(digest, Shelf::Blob), &[bytes]).map(|()| digest)
    }

    pub(crate) fn read_blob(&self, digest: Digest) -> Option<Vec<u8>> {
        self.mark_used(digest, Shelf::Blob);
        fs::read(self.path(digest, Shelf::Blob)).ok().filter(|bytes| Digest::of(bytes) == digest)
    }

    /// A new date means hashing it again, so it gets one only now and then.
    pub(crate) fn checked_blob(&self, digest: Digest) -> Option<PathBuf> {
        let path = self.path(digest, Shelf::Blob);
        // Another process may give it one meanwhile.
        let found = (0..2).find_map(|_| Status::of(&path)?.digest(&path, self))?;
        if self.last_use(digest, Shelf::Blob)?.elapsed().is_ok_and(|age| age > REDATING_TIME) {
            self.mark_used(digest, Shelf::Blob);
        }
        (found == digest).then_some(path)
    }

    pub(crate) fn copy_blob(&self, digest: Digest, destination: &Path, mode: u32) -> Option<()> {
        self.mark_used(digest, Shelf::Blob);
        let mut blob = File::open(self.path(digest, Shelf::Blob)).ok()?;
        let mut copy = File::options();
        let mut copy =
            copy.write(true).create(true).truncate(true).mode(mode).open(destination).ok()?;
        let (mut hasher, mut buffer) = (blake3::Hasher::new(), [0; 64 << 10]);
        while let count @ 1.. = blob.read(&mut buffer).ok()? {
            hasher.update(&buffer[..count]);
            copy.write_all(&buffer[..count]).ok()?;
        }
        (hasher.finalize() == digest.0).then_some(())
    }

    /// A file's date is its last use, which eviction goes by.
    pub(crate) fn mark_used(&self, name: Digest, shelf: Shelf) {
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        let dates = Timestamps { last_access: now, last_modification: now };
        let _ = utimensat(CWD, self.path(name, shelf), &dates, AtFlags::empty());
    }

    pub(crate) fn last_use(&self, name: Digest, shelf: Shelf) -> Option<SystemTime> {
        fs::metadata(self.path(name, shelf)).ok()?.modified().ok()
    }

    /// Each name is one byte of one file, so locks leave nothing behind.
    pub(crate) fn try_lock(&self, name: Digest) -> Option<Lock> {
        self.create().ok()?;
        let file = File::options().append(true).create(true).open(self.root.join("locks")).ok()?;
        let byte = (u64::from_le_bytes(*name.0.first_chunk()?) >> 2) as _;
        offcc_locks::lock_first_free_byte(&file, [byte].into_iter()).ok()?;
        Some(Lock { _file: file })
    }
}

/// Covers the name too, so that a record under another's name counts as damaged.
fn seal(name: Digest, bytes: &[u8]) -> Digest {
    Digest(blake3::keyed_hash(&name.0, bytes).into())
}
