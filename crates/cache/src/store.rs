//! The cache's folder. Files appear in it by rename, and are checked against a digest when read.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use borsh::{BorshDeserialize, BorshSerialize};
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};

use crate::{CacheConfig, Digest};

/// The layout of the folder and of its records. Another layout gets another folder, and so does a
/// release that must not trust what earlier ones stored: see `migration.rs`.
const FORMAT: &str = "v2";
/// Tells backup programs to pass over the folder.
pub(crate) const TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n";
const BLOCK_SIZE: u64 = 4096;

#[derive(Clone, Copy)]
pub(crate) enum RecordKind {
    /// A manifest with its result. The number is the variant.
    Entry(u8),
    /// A small value from `Cache::remember`.
    Note,
    /// The contents of an output, named by their digest.
    Blob,
}

pub(crate) struct Store {
    pub(crate) root: PathBuf,
    creates_folder: bool,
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
    pub(crate) fn new(config: &CacheConfig) -> Self {
        let CacheConfig { folder, creates_folder, .. } = config;
        Self {
            root: folder.join(FORMAT),
            creates_folder: *creates_folder,
            growth: AtomicU64::new(0),
        }
    }

    pub(crate) fn grow(&self, bytes: u64) {
        self.growth.fetch_add(bytes, Ordering::Relaxed);
    }

    pub(crate) fn take_growth(&self) -> u64 {
        self.growth.swap(0, Ordering::Relaxed)
    }

    pub(crate) fn path(&self, name: Digest, kind: RecordKind) -> PathBuf {
        let name = name.to_string();
        let (folder, name) = name.split_at(2);
        self.root.join(match kind {
            RecordKind::Entry(variant) => format!("{folder}/{name}.{variant}"),
            RecordKind::Note => format!("{folder}/{name}.note"),
            RecordKind::Blob => format!("{folder}/{name}.blob"),
        })
    }

    /// Creates the folder with mode 0700. A folder that already exists keeps its permissions.
    pub(crate) fn create(&self) -> io::Result<()> {
        if self.root.is_dir() {
            return Ok(());
        }
        if !self.creates_folder {
            return Err(io::ErrorKind::NotFound.into());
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
        let mut temporary = tempfile::Builder::new();
        let mut temporary =
            temporary.permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
        for part in parts {
            // Write through the `File`, so that error messages omit the temporary's random name.
            temporary.as_file_mut().write_all(part)?;
        }
        let replaced = fs::metadata(path).map_or(0, |file| size_on_disk(file.len()));
        temporary.persist(path)?;
        let size = size_on_disk(parts.iter().map(|part| part.len() as u64).sum());
        self.grow(size.saturating_sub(replaced));
        Ok(())
    }

    pub(crate) fn write_record(
        &self,
        name: Digest,
        kind: RecordKind,
        value: &impl BorshSerialize,
    ) -> io::Result<()> {
        let bytes = borsh::to_vec(value)?;
        self.write(&self.path(name, kind), &[&checksum(name, &bytes).0, &bytes])
    }

    /// Reads a record without marking it as used.
    pub(crate) fn peek(&self, name: Digest, kind: RecordKind) -> Option<Vec<u8>> {
        let (mut file, mut sum) = (File::open(self.path(name, kind)).ok()?, Digest([0; 32]));
        let mut bytes = Vec::new();
        file.read_exact(&mut sum.0).and_then(|()| file.read_to_end(&mut bytes)).ok()?;
        (checksum(name, &bytes) == sum).then_some(bytes)
    }

    pub(crate) fn peek_record<T: BorshDeserialize>(
        &self,
        name: Digest,
        kind: RecordKind,
    ) -> Option<T> {
        borsh::from_slice(&self.peek(name, kind)?).ok()
    }

    pub(crate) fn read_record<T: BorshDeserialize>(
        &self,
        name: Digest,
        kind: RecordKind,
    ) -> Option<T> {
        let record = self.peek_record(name, kind)?;
        self.mark_used(name, kind);
        Some(record)
    }

    /// Overwrites an existing blob, which repairs it if it was damaged.
    pub(crate) fn write_blob(&self, bytes: &[u8]) -> io::Result<Digest> {
        let digest = Digest::of(bytes);
        self.write(&self.path(digest, RecordKind::Blob), &[bytes]).map(|()| digest)
    }

    pub(crate) fn read_blob(&self, digest: Digest) -> Option<Vec<u8>> {
        self.mark_used(digest, RecordKind::Blob);
        fs::read(self.path(digest, RecordKind::Blob))
            .ok()
            .filter(|bytes| Digest::of(bytes) == digest)
    }

    pub(crate) fn copy_blob(&self, digest: Digest, destination: &Path, mode: u32) -> Option<()> {
        self.mark_used(digest, RecordKind::Blob);
        let mut blob = File::open(self.path(digest, RecordKind::Blob)).ok()?;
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

    /// Sets the modification time, which eviction treats as the time of last use.
    pub(crate) fn mark_used(&self, name: Digest, kind: RecordKind) {
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        let dates = Timestamps { last_access: now, last_modification: now };
        let _ = utimensat(CWD, self.path(name, kind), &dates, AtFlags::empty());
    }

    pub(crate) fn last_use(&self, name: Digest, kind: RecordKind) -> Option<SystemTime> {
        fs::metadata(self.path(name, kind)).ok()?.modified().ok()
    }

    pub(crate) fn try_lock(&self, name: Digest) -> Option<Lock> {
        let (file, byte) = self.lock_byte(name)?;
        offcc_locks::lock_first_free_byte(&file, [byte].into_iter()).ok()?;
        Some(Lock { _file: file })
    }

    pub(crate) fn lock_shared(&self, name: Digest) -> Option<Lock> {
        let (file, byte) = self.lock_byte(name)?;
        offcc_locks::share_byte(&file, byte).ok()?;
        Some(Lock { _file: file })
    }

    pub(crate) fn is_locked(&self, name: Digest) -> bool {
        self.lock_byte(name).is_some_and(|(file, byte)| {
            offcc_locks::held_by_others(&file, byte..byte + 1).is_ok_and(|held| !held.is_empty())
        })
    }

    /// Each name stands for one byte of the `locks` file, so that no lock files accumulate.
    fn lock_byte(&self, name: Digest) -> Option<(File, libc::off_t)> {
        self.create().ok()?;
        let mut options = File::options();
        let file =
            options.read(true).append(true).create(true).open(self.root.join("locks")).ok()?;
        Some((file, (u64::from_le_bytes(*name.0.first_chunk()?) >> 2) as _))
    }
}

/// Includes the name, so that a record stored under the wrong name counts as damaged.
fn checksum(name: Digest, bytes: &[u8]) -> Digest {
    Digest(blake3::keyed_hash(&name.0, bytes).into())
}
