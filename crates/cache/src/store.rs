//! The cache's folder. Files appear in it by rename, and are checked against a digest when read.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use borsh::{BorshDeserialize, BorshSerialize};
use offcc_locks::{ensure_private, runtime_folders};
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};

use crate::placeholders::bytes_of;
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
    pub(crate) is_read_only: bool,
    /// What would have been written to a read-only folder, such as results from a server.
    in_memory: Mutex<Vec<(PathBuf, Vec<u8>)>>,
    /// What this process has added.
    growth: AtomicU64,
}

pub(crate) fn size_on_disk(length: u64) -> u64 {
    length.next_multiple_of(BLOCK_SIZE)
}

impl Store {
    pub(crate) fn new(config: &CacheConfig) -> Self {
        let CacheConfig { folder, creates_folder, is_read_only, .. } = config;
        Self {
            root: folder.join(FORMAT),
            creates_folder: *creates_folder && !is_read_only,
            is_read_only: *is_read_only,
            in_memory: Mutex::default(),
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

    pub(crate) fn write(&self, path: &Path, parts: &[&[u8]]) -> io::Result<()> {
        if self.is_read_only {
            self.in_memory().push((path.into(), parts.concat()));
            return Ok(());
        }
        self.create()?;
        let replaced = fs::metadata(path).map_or(0, |file| size_on_disk(file.len()));
        replace_file(path, parts)?;
        let size = size_on_disk(parts.iter().map(|part| part.len() as u64).sum());
        self.grow(size.saturating_sub(replaced));
        Ok(())
    }

    /// The contents of `path`, if [`Self::write`] has kept them from a read-only folder.
    pub(crate) fn read_from_memory(&self, path: &Path) -> Option<Vec<u8>> {
        self.in_memory().iter().rfind(|(name, _)| name == path).map(|(_, bytes)| bytes.clone())
    }

    fn in_memory(&self) -> MutexGuard<'_, Vec<(PathBuf, Vec<u8>)>> {
        self.in_memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn write_record(
        &self,
        name: Digest,
        kind: RecordKind,
        value: &impl BorshSerialize,
    ) -> io::Result<()> {
        let bytes = borsh::to_vec(value)?;
        if self.is_read_only && matches!(kind, RecordKind::Note) {
            let (path, name) = self.runtime_note(name).ok_or(io::ErrorKind::NotFound)?;
            let is_small = bytes.len() + size_of::<Digest>() <= BLOCK_SIZE as usize;
            let parts = [&checksum(name, &bytes).0[..], &bytes];
            return if is_small { replace_file(&path, &parts) } else { Ok(()) };
        }
        self.write(&self.path(name, kind), &[&checksum(name, &bytes).0, &bytes])
    }

    /// Where a note goes while the folder is read-only, and its name there. Without notes, each job
    /// would hash its tool again and wait for a server that is down. Names share 4,096 places, so
    /// nothing needs evicting.
    fn runtime_note(&self, name: Digest) -> Option<(PathBuf, Digest)> {
        let name = self.name_on_this_machine(name);
        Some((runtime_folder()?.join("notes").join(&name.to_string()[..3]), name))
    }

    /// Tells `name` from the same name in another cache.
    pub(crate) fn name_on_this_machine(&self, name: Digest) -> Digest {
        Digest::of_value(&(name, bytes_of(&self.root)))
    }

    /// Reads a record without marking it as used.
    pub(crate) fn peek(&self, name: Digest, kind: RecordKind) -> Option<Vec<u8>> {
        let read = |path: &Path, name| {
            let mut bytes = self.read_from_memory(path).or_else(|| fs::read(path).ok())?;
            let (sum, rest) = bytes.split_first_chunk()?;
            (checksum(name, rest).0 == *sum).then_some(())?;
            bytes.drain(..size_of::<Digest>());
            Some(bytes)
        };
        if self.is_read_only
            && matches!(kind, RecordKind::Note)
            && let Some((path, name)) = self.runtime_note(name)
            && let Some(note) = read(&path, name)
        {
            return Some(note);
        }
        read(&self.path(name, kind), name)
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

    /// Sets the modification time, which eviction treats as the time of last use.
    pub(crate) fn mark_used(&self, name: Digest, kind: RecordKind) {
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        let dates = Timestamps { last_access: now, last_modification: now };
        let _ = utimensat(CWD, self.path(name, kind), &dates, AtFlags::empty());
    }

    pub(crate) fn last_use(&self, name: Digest, kind: RecordKind) -> Option<SystemTime> {
        fs::metadata(self.path(name, kind)).ok()?.modified().ok()
    }
}

/// Makes the file at `path` appear whole, and its folder if need be.
pub(crate) fn replace_file(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    let folder = path.parent().expect("files are in folders");
    match fs::create_dir(folder) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
        _ => {}
    }
    let mut temporary = tempfile::Builder::new();
    let mut temporary =
        temporary.permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
    for part in parts {
        // Write through the `File`, so that error messages omit the temporary's random name.
        temporary.as_file_mut().write_all(part)?;
    }
    temporary.persist(path)?;
    Ok(())
}

pub(crate) fn runtime_folder() -> Option<&'static Path> {
    static FOLDER: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| runtime_folders().find(|folder| ensure_private(folder).is_ok()));
    FOLDER.as_deref()
}

/// Includes the name, so that a record stored under the wrong name counts as damaged.
fn checksum(name: Digest, bytes: &[u8]) -> Digest {
    Digest(blake3::keyed_hash(&name.0, bytes).into())
}
