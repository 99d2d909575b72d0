//! The present state of paths. Each is looked at once, and hashed at most once.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bstr::ByteSlice;
use foldhash::HashMap;
use rustix::fs::{
    AtFlags, FileType, Mode, OFlags, Stat, StatxFlags, fstat, open, stat, statat, statx,
};
use rustix::io::Errno;

use crate::Digest;
use crate::condition::State;
use crate::file_system::FileSystem;
use crate::grounds::Held;
use crate::marks::bytes_of;
use crate::store::{Shelf, Store};

/// Within this time of a change, a second one may leave the file's dates as they are.
const SETTLING_TIME: Duration = Duration::from_secs(2);
/// The same where a server sets the dates, because its clock may be behind ours.
const REMOTE_SETTLING_TIME: Duration = Duration::from_secs(60);
/// Above this size, finding a remembered digest is quicker than hashing.
const WORTH_REMEMBERING: u64 = 256 << 10;
/// Opening a folder costs as much as walking to it this often.
const FEW: usize = 3;

/// Changes whenever a file or a folder's list of names does: it includes the inode's change time.
/// A file has one only where no program can set that.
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
    pub(crate) stamp: Option<Stamp>,
    modified: Duration,
    changed: Duration,
    caches_attributes: bool,
}

impl Status {
    pub(crate) fn of(path: &Path) -> Option<Self> {
        Self::confirmed(path, stat(path).ok()?)
    }

    /// `file` is what `stat` gave. Where that may be old, this opens the file, as a tool would.
    fn confirmed(path: &Path, file: Stat) -> Option<Self> {
        let status = Self::new(path, file);
        if !status.caches_attributes || status.sort == Sort::Special {
            return Some(status);
        }
        match revalidate(path) {
            Ok(file) => Some(Self::new(path, file)),
            Err(Errno::NOENT | Errno::NOTDIR | Errno::STALE) => None,
            Err(_) => Some(Self { stamp: None, ..status }),
        }
    }

    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between processors")]
    fn new(path: &Path, file: Stat) -> Self {
        let changed = Duration::new(file.st_ctime as u64, file.st_ctime_nsec as u32);
        let modified = Duration::new(file.st_mtime as u64, file.st_mtime_nsec as u32);
        let sort = match FileType::from_raw_mode(file.st_mode) {
            FileType::RegularFile => Sort::File,
            FileType::Directory => Sort::Folder,
            _ => Sort::Special,
        };
        let (device, inode, size) = (file.st_dev as u64, file.st_ino as u64, file.st_size as u64);
        let file_system = FileSystem::of(path, device, changed);
        let stamp = file_system.stamp_scope().map(|scope| {
            let place = inode ^ device.rotate_left(40) ^ scope;
            [place, size, modified.as_nanos() as u64, changed.as_nanos() as u64]
        });
        Self {
            sort,
            is_executable: file.st_mode & 0o111 != 0,
            inode: (device, inode),
            size,
            stamp,
            modified,
            changed,
            caches_attributes: file_system.caches_attributes(),
        }
    }

    pub(crate) fn dated(&self) -> State {
        State::Dated(self.size, self.modified.as_secs())
    }

    /// Whether any change after `time` gives it other dates.
    pub(crate) fn had_settled_by(&self, time: SystemTime) -> bool {
        let wait = if self.caches_attributes { REMOTE_SETTLING_TIME } else { SETTLING_TIME };
        let time = time.duration_since(SystemTime::UNIX_EPOCH);
        time.is_ok_and(|time| self.changed.saturating_add(wait) < time)
    }

    /// The stamp, if it can be trusted to show any change after `time`.
    pub(crate) fn stamp_settled_by(&self, time: SystemTime) -> Option<Stamp> {
        self.stamp.filter(|_| self.had_settled_by(time))
    }

    pub(crate) fn settled_stamp(&self) -> Option<Stamp> {
        self.stamp_settled_by(SystemTime::now())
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

/// Opening a file makes NFS ask its server, also about a folder's missing names. FUSE asks only
/// when it is told to.
fn revalidate(path: &Path) -> Result<Stat, Errno> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = open(path, flags, Mode::empty())?;
    let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_FORCE_SYNC;
    statx(&file, "", flags, StatxFlags::BASIC_STATS)?;
    fstat(file)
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
        for (&folder, members) in &by_folder {
            let opened = (members.len() > FEW)
                .then(|| open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()));
            for &at in members {
                let file = match &opened {
                    Some(Ok(opened)) => {
                        statat(opened, &bytes_of(paths[at])[folder.len()..], AtFlags::empty())
                    }
                    _ => stat(paths[at]),
                };
                found[at] = file.ok().and_then(|file| Status::confirmed(paths[at], file));
            }
        }
        // A name's absence is cached too, until its folder is seen to have changed. A tool probes
        // the folders that it searches, so they are among the paths.
        if found.iter().flatten().any(|status| status.caches_attributes) {
            for (folder, members) in &by_folder {
                let absent = Vec::from_iter(members.iter().filter(|&&at| found[at].is_none()));
                let folder =
                    Path::new(OsStr::from_bytes(if folder.is_empty() { b"." } else { folder }));
                if !absent.is_empty() && Status::of(folder).is_some_and(|it| it.caches_attributes) {
                    absent.into_iter().for_each(|&at| found[at] = Status::of(paths[at]));
                }
            }
        }
        for at in by_folder.into_values().flatten() {
            found[at] = *self.statuses.entry(bytes_of(paths[at]).into()).or_insert(found[at]);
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
