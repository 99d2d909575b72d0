//! The present state of paths. Each is looked at once, and hashed at most once.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bstr::ByteSlice;
use foldhash::HashMap;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, Stat, open, stat, statat};

use crate::Digest;
use crate::condition::State;
use crate::grounds::Held;
use crate::marks::bytes_of;
use crate::store::{Shelf, Store};

/// Within this time of a change, a second one may leave the file's dates as they are.
const SETTLING_TIME: Duration = Duration::from_secs(2);
/// Above this size, finding a remembered digest is quicker than hashing.
const WORTH_REMEMBERING: u64 = 256 << 10;
/// Opening a folder costs as much as walking to it this often.
const FEW: usize = 3;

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
        stat(path).ok().map(Self::from)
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

impl From<Stat> for Status {
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between processors")]
    fn from(file: Stat) -> Self {
        let changed = Duration::new(file.st_ctime as u64, file.st_ctime_nsec as u32);
        let modified = Duration::new(file.st_mtime as u64, file.st_mtime_nsec as u32);
        let sort = match FileType::from_raw_mode(file.st_mode) {
            FileType::RegularFile => Sort::File,
            FileType::Directory => Sort::Folder,
            _ => Sort::Special,
        };
        let (device, inode, size) = (file.st_dev as u64, file.st_ino as u64, file.st_size as u64);
        let place = inode ^ device.rotate_left(40);
        Self {
            sort,
            is_executable: file.st_mode & 0o111 != 0,
            inode: (device, inode),
            size,
            stamp: [place, size, modified.as_nanos() as u64, changed.as_nanos() as u64],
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
    pub(crate) held: Held,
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
        if self.statuses.insert(bytes_of(path).to_vec(), now).is_some_and(|then| then != now) {
            self.digests.remove(bytes_of(path));
            self.held.clear();
        }
    }

    /// The status of each path. It walks to each of their folders only once.
    pub(crate) fn survey(&mut self, paths: &[&Path]) -> Vec<Option<Status>> {
        let (mut found, mut new) = (vec![None; paths.len()], 0);
        let mut by_folder: HashMap<&[u8], Vec<usize>> = HashMap::default();
        for (at, path) in paths.iter().map(|path| bytes_of(path)).enumerate() {
            if let Some(status) = self.statuses.get(path) {
                found[at] = *status;
            } else {
                let name =
                    path.rfind_byte(b'/').map(|slash| slash + 1).filter(|it| *it < path.len());
                by_folder.entry(&path[..name.unwrap_or(0)]).or_default().push(at);
                new += 1;
            }
        }
        self.statuses.reserve(new);
        for (folder, members) in by_folder {
            let opened = (members.len() > FEW)
                .then(|| open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()));
            for at in members {
                let path = bytes_of(paths[at]);
                let status = match &opened {
                    Some(Ok(opened)) => statat(opened, &path[folder.len()..], AtFlags::empty()),
                    _ => stat(path),
                };
                found[at] =
                    *self.statuses.entry(path.into()).or_insert(status.ok().map(From::from));
            }
        }
        found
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
