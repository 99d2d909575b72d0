//! The files of statistics, which any number of processes and machines update without waiting.
//!
//! A writer takes the first shard whose lock file it can create, and readers add up all shards.
//! Each is rewritten in place behind a checksum.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, SystemTime};

use borsh::{BorshDeserialize, BorshSerialize};
use offcc_locks::LockFile;

use crate::Digest;
use crate::store::{Store, replace_file};

/// More than there can be writers at one moment.
const MOST_SHARDS: usize = 4096;
/// A writer needs microseconds, so one that holds a shard for this long has been killed.
const LOCK_TIMEOUT: Duration = Duration::from_millis(500);
/// How often a reader tries a shard that is being rewritten.
const READS: usize = 5;
const LISTING: &str = "listing.note";
const RESTART: &str = "restart.note";

pub(crate) trait Sum: Default + BorshSerialize + BorshDeserialize {
    fn add(&mut self, other: Self);
}

pub(crate) struct Shards<'a> {
    store: &'a Store,
    folder: PathBuf,
}

impl<'a> Shards<'a> {
    pub(crate) fn of(store: &'a Store) -> Self {
        Self { store, folder: store.root.join("statistics") }
    }

    pub(crate) fn add<T: Sum>(&self, counts: T) -> io::Result<()> {
        self.add_with(|| counts)
    }

    /// `counts` is called only once they have a place.
    pub(crate) fn add_with<T: Sum>(&self, counts: impl FnOnce() -> T) -> io::Result<()> {
        let (_lock, file) = match self.take_free_shard() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.store.create()?;
                let _ = fs::create_dir(&self.folder);
                self.take_free_shard()?
            }
            taken => taken?,
        };
        self.update(file, |mut sum: T| {
            sum.add(counts());
            sum
        })
    }

    fn take_free_shard(&self) -> io::Result<(LockFile, File)> {
        for number in 0..MOST_SHARDS {
            let path = self.folder.join(format!("{number}.shard"));
            let lock = match LockFile::try_create(&path.with_extension("lock")) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                lock => lock?,
            };
            match open(&path) {
                // It is another user's.
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
                file => return Ok((lock, file?)),
            }
        }
        Err(ErrorKind::WouldBlock.into())
    }

    /// A damaged shard starts again from zero.
    fn update<T: Sum>(&self, mut file: File, change: impl FnOnce(T) -> T) -> io::Result<()> {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let old = decode(&bytes);
        if old.is_none() && !bytes.is_empty() {
            // The growth since the listing is lost with it.
            let _ = fs::remove_file(self.folder.join(LISTING));
        }
        write(&file, &change(old.unwrap_or_default()))
    }

    pub(crate) fn sum<T: Sum>(&self) -> T {
        let mut sum = T::default();
        self.paths().filter_map(|path| read(&path)).for_each(|shard| sum.add(shard));
        sum
    }

    /// Earlier releases keep all their counts in one file of the same format.
    fn paths(&self) -> impl Iterator<Item = PathBuf> {
        let released = Some(self.store.root.join("counters")).filter(|path| path.exists());
        self.files("shard").chain(released)
    }

    fn files(&self, extension: &str) -> impl Iterator<Item = PathBuf> {
        let paths = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|it| it.path());
        paths.filter(move |path| path.extension().is_some_and(|it| it == extension))
    }

    /// Replaces each shard with what is `kept` of it, and notes the time.
    pub(crate) fn restart<T: Sum>(&self, kept: impl Fn(T) -> T) -> io::Result<()> {
        self.store.create()?;
        for path in self.paths() {
            let _lock = LockFile::wait_for(&path.with_extension("lock"), LOCK_TIMEOUT)?;
            self.update(open(&path)?, &kept)?;
        }
        // The time must come from the clock that dates the files. It is then written down, since a
        // copy of the folder may have other dates.
        let path = self.folder.join(RESTART);
        replace_file(&path, &[])?;
        let now = fs::metadata(&path)?.modified()?.duration_since(SystemTime::UNIX_EPOCH);
        replace_file(&path, &[&encode(&(now.unwrap_or_default().as_nanos() as u64))?])
    }

    pub(crate) fn restarted(&self) -> Option<SystemTime> {
        Some(SystemTime::UNIX_EPOCH + Duration::from_nanos(read(&self.folder.join(RESTART))?))
    }

    /// The size of the cache at its latest listing, and its growth when that began.
    pub(crate) fn listing(&self) -> Option<(u64, u64)> {
        read(&self.folder.join(LISTING))
    }

    pub(crate) fn set_listing(&self, size: u64, growth: u64) -> io::Result<()> {
        replace_file(&self.folder.join(LISTING), &[&encode(&(size, growth))?])
    }

    /// Frees the shards whose lock files have such a date.
    pub(crate) fn remove_locks(&self, is_abandoned: impl Fn(SystemTime) -> bool) {
        for path in self.files("lock") {
            if fs::metadata(&path).and_then(|file| file.modified()).is_ok_and(&is_abandoned) {
                let _ = fs::remove_file(path);
            }
        }
    }
}

fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

fn read<T: BorshDeserialize>(path: &Path) -> Option<T> {
    for _ in 0..READS {
        let bytes = fs::read(path).ok().filter(|bytes| !bytes.is_empty())?;
        if let Some(value) = decode(&bytes) {
            return Some(value);
        }
        thread::sleep(Duration::from_millis(1));
    }
    None
}

/// `None` if the checksum is wrong.
pub(crate) fn decode<T: BorshDeserialize>(bytes: &[u8]) -> Option<T> {
    let (sum, bytes) = bytes.split_first_chunk()?;
    if Digest::of(bytes) == Digest(*sum) { borsh::from_slice(bytes).ok() } else { None }
}

fn encode(value: &impl BorshSerialize) -> io::Result<Vec<u8>> {
    let bytes = borsh::to_vec(value)?;
    Ok([&Digest::of(&bytes).0[..], &bytes].concat())
}

/// Replaces the contents of `file` with a checksum and `value`.
pub(crate) fn write(file: &File, value: &impl BorshSerialize) -> io::Result<()> {
    let bytes = encode(value)?;
    file.write_all_at(&bytes, 0)?;
    if file.metadata()?.len() > bytes.len() as u64 {
        file.set_len(bytes.len() as u64)?;
    }
    Ok(())
}
