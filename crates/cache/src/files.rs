//! The present state of paths. Each is looked at once, and hashed at most once.

use std::fs::{self, File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;

use crate::Digest;
use crate::condition::State;
use crate::marks::bytes_of;
use crate::store::{Shelf, Store};

/// Within this time of a change, a second one may leave the file's dates as they are.
const SETTLING_TIME: Duration = Duration::from_secs(2);
/// Above this size, finding a remembered digest is quicker than hashing.
const WORTH_REMEMBERING: u64 = 256 << 10;

/// Changes whenever a file or a folder's list of names does: it includes the inode's change time,
/// which no program can set.
pub(crate) type Stamp = [u64; 4];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sort {
    File,
    Folder,
    Special,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Status {
    pub(crate) sort: Sort,
    pub(crate) is_executable: bool,
    pub(crate) inode: (u64, u64),
    pub(crate) size: u64,
    pub(crate) stamp: Stamp,
    changed: Duration,
}

impl Status {
    pub(crate) fn of(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().as_ref().map(Self::from)
    }

    pub(crate) fn dated(&self) -> State {
        State::Dated(self.size, Duration::from_nanos(self.stamp[2]).as_secs())
    }

    /// The stamp, once it can be trusted to show the next change.
    pub(crate) fn settled_stamp(&self) -> Option<Stamp> {
        let now = SystemTime::UNIX_EPOCH.elapsed().ok()?;
        (self.changed + SETTLING_TIME < now).then_some(self.stamp)
    }

    /// The digest of a file's contents or of a folder's names. `None` if it changes meanwhile.
    pub(crate) fn digest(&self, path: &Path, store: &Store) -> Option<Digest> {
        let memo = self.settled_stamp().filter(|_| self.size > WORTH_REMEMBERING);
        let memo = memo.map(|stamp| Digest::of_value(&("digest", stamp)));
        if let Some(digest) = memo.and_then(|name| store.read_record(name, Shelf::Note)) {
            return Some(digest);
        }
        let digest = match self.sort {
            Sort::File => Digest::of_file(&File::open(path).ok()?).ok()?,
            Sort::Folder => listing(path)?,
            Sort::Special => return None,
        };
        Self::of(path).filter(|now| now == self)?;
        memo.map(|name| store.write_record(name, Shelf::Note, &digest));
        Some(digest)
    }
}

impl From<&Metadata> for Status {
    fn from(file: &Metadata) -> Self {
        let time =
            |seconds: i64, nanoseconds: i64| Duration::new(seconds as u64, nanoseconds as u32);
        let changed = time(file.ctime(), file.ctime_nsec());
        let modified = time(file.mtime(), file.mtime_nsec()).as_nanos() as u64;
        let sort = match file.file_type() {
            kind if kind.is_file() => Sort::File,
            kind if kind.is_dir() => Sort::Folder,
            _ => Sort::Special,
        };
        let place = file.ino() ^ file.dev().rotate_left(40);
        Self {
            sort,
            is_executable: file.mode() & 0o111 != 0,
            inode: (file.dev(), file.ino()),
            size: file.len(),
            stamp: [place, file.len(), modified, changed.as_nanos() as u64],
            changed,
        }
    }
}

fn listing(folder: &Path) -> Option<Digest> {
    let names = fs::read_dir(folder).ok()?.map(|entry| Some(entry.ok()?.file_name()));
    let mut names: Vec<_> = names.collect::<Option<_>>()?;
    names.sort();
    Some(Digest::of_parts(names.iter().map(|name| name.as_encoded_bytes())))
}

/// The passes of one command read the same headers, so they share what was seen of them.
#[derive(Default)]
pub(crate) struct Files {
    statuses: HashMap<Vec<u8>, Option<Status>>,
    digests: HashMap<Vec<u8>, Option<Digest>>,
    links: HashMap<Vec<u8>, Option<PathBuf>>,
}

impl Files {
    pub(crate) fn status(&mut self, path: &Path) -> Option<Status> {
        if let Some(status) = self.statuses.get(bytes_of(path)) {
            return *status;
        }
        *self.statuses.entry(bytes_of(path).to_vec()).or_insert(Status::of(path))
    }

    /// Looks at `path` again, because a job may have written it since.
    pub(crate) fn refresh(&mut self, path: &Path) {
        let now = Status::of(path);
        if self.statuses.insert(bytes_of(path).to_vec(), now) != Some(now) {
            self.digests.remove(bytes_of(path));
        }
    }

    pub(crate) fn digest(&mut self, path: &Path, store: &Store) -> Option<Digest> {
        let status = self.status(path)?;
        *self.digests.entry(bytes_of(path).to_vec()).or_insert_with(|| status.digest(path, store))
    }

    pub(crate) fn link(&mut self, path: &Path) -> Option<&Path> {
        let target = self.links.entry(bytes_of(path).to_vec());
        target.or_insert_with(|| fs::read_link(path).ok()).as_deref()
    }
}
