//! The current state of paths. Each path is passed to `stat` once, and hashed at most once.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use rustix::fs::{
    AtFlags, FileType, Mode, OFlags, Stat, StatxFlags, fstat, lstat, open, stat, statat, statx,
};
use rustix::io::Errno;

use crate::Digest;
use crate::file_system::FileSystem;
use crate::placeholders::bytes_of;
use crate::store::{RecordKind, Store};

/// A second change within this time of the first may leave a file's timestamps the same.
const SETTLING_TIME: Duration = Duration::from_secs(2);
/// The same where a server sets the dates, because its clock may be behind ours.
const REMOTE_SETTLING_TIME: Duration = Duration::from_secs(60);
/// Above this size, reading a digest from the cache is faster than hashing the file.
const STORE_DIGEST_THRESHOLD: u64 = 256 << 10;
/// For more paths than this in one folder, opening the folder and using `statat` is faster.
const OPEN_FOLDER_THRESHOLD: usize = 3;

/// A file's inode, size, modification time and change time. It changes whenever the contents do.
/// Files have a stamp only where programs cannot set the change time; see `file_system.rs`.
pub(crate) type Stamp = [u64; 4];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileKind {
    File,
    Folder,
    Special,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Status {
    pub(crate) kind: FileKind,
    pub(crate) is_executable: bool,
    pub(crate) inode: (u64, u64),
    pub(crate) size: u64,
    pub(crate) stamp: Option<Stamp>,
    pub(crate) modified: Duration,
    changed: Duration,
    caches_attributes: bool,
}

impl Status {
    pub(crate) fn of(path: &Path) -> Option<Self> {
        Self::confirmed(path, stat(path).ok()?)
    }

    /// The status of `path`, which is open as `file`. `None` where attributes are cached.
    pub(crate) fn of_local(path: &Path, file: impl AsFd) -> Option<Self> {
        Some(Self::new(path, fstat(file).ok()?)).filter(|it| !it.caches_attributes)
    }

    /// `file` is the result of `stat`. On file systems that cache attributes it may be stale, so
    /// this opens the file to refresh it.
    fn confirmed(path: &Path, file: Stat) -> Option<Self> {
        let status = Self::new(path, file);
        if !status.caches_attributes || status.kind == FileKind::Special {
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
        let kind = match FileType::from_raw_mode(file.st_mode) {
            FileType::RegularFile => FileKind::File,
            FileType::Directory => FileKind::Folder,
            _ => FileKind::Special,
        };
        let (device, inode, size) = (file.st_dev as u64, file.st_ino as u64, file.st_size as u64);
        let file_system = FileSystem::of(path, device, changed);
        let stamp = file_system.stamp_scope().map(|scope| {
            let place = inode ^ device.rotate_left(40) ^ scope;
            [place, size, modified.as_nanos() as u64, changed.as_nanos() as u64]
        });
        Self {
            kind,
            is_executable: file.st_mode & 0o111 != 0,
            inode: (device, inode),
            size,
            stamp,
            modified,
            changed,
            caches_attributes: file_system.caches_attributes(),
        }
    }

    /// Whether any change after `time` is certain to alter the timestamps.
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
        let memo = self.settled_stamp().filter(|_| self.size > STORE_DIGEST_THRESHOLD);
        let memo = memo.map(|stamp| Digest::of_value(&("digest", stamp)));
        if let Some(digest) = memo.and_then(|name| store.read_record(name, RecordKind::Note)) {
            return Some(digest);
        }
        let digest = match self.kind {
            FileKind::File => Digest::of_file(&File::open(path).ok()?).ok()?,
            FileKind::Folder => listing(path)?,
            FileKind::Special => return None,
        };
        if Self::of(path) != Some(*self) {
            return None;
        }
        if let Some(name) = memo {
            let _ = store.write_record(name, RecordKind::Note, &digest);
        }
        Some(digest)
    }
}

/// Gets fresh attributes. NFS asks its server on `open`, and FUSE on `AT_STATX_FORCE_SYNC`.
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

/// Fills in `found` at the positions `members`, whose `paths` all start with `folder`.
/// Adds the positions of symbolic links to `links`.
fn stat_in_folder(
    folder: &[u8],
    members: &[usize],
    paths: &[&Path],
    found: &mut [Option<Status>],
    links: &mut Vec<usize>,
) {
    let opened = (members.len() > OPEN_FOLDER_THRESHOLD && !folder.is_empty())
        .then(|| open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()));
    for &at in members {
        let name = &bytes_of(paths[at])[folder.len()..];
        let mut file = match &opened {
            Some(Ok(opened)) => statat(opened, name, AtFlags::SYMLINK_NOFOLLOW),
            Some(Err(Errno::NOENT)) => Err(Errno::NOENT),
            _ => lstat(paths[at]),
        };
        if file.is_ok_and(|file| FileType::from_raw_mode(file.st_mode) == FileType::Symlink) {
            links.push(at);
            file = stat(paths[at]);
        }
        found[at] = file.ok().and_then(|file| Status::confirmed(paths[at], file));
    }
}

/// NFS also caches that a name is missing, until it sees that the folder has changed. So this
/// refreshes the status of `folder`, and then looks for its missing `members` again.
fn recheck_absent(folder: &[u8], members: &[usize], paths: &[&Path], found: &mut [Option<Status>]) {
    let absent = Vec::from_iter(members.iter().filter(|&&at| found[at].is_none()));
    let folder = Path::new(OsStr::from_bytes(if folder.is_empty() { b"." } else { folder }));
    if !absent.is_empty() && Status::of(folder).is_some_and(|it| it.caches_attributes) {
        for &at in absent {
            found[at] = Status::of(paths[at]);
        }
    }
}

#[derive(PartialEq, Eq)]
pub(crate) enum Refreshed {
    Same,
    Changed,
    /// Its folder's stamp may have stood for it.
    Unseen,
}

/// Caches what was seen of each path, since the passes of one command read the same headers.
#[derive(Default)]
pub(crate) struct Files {
    statuses: HashMap<Vec<u8>, Option<Status>>,
    /// The paths in `statuses` that are not known to be something else than a symbolic link.
    possible_links: HashSet<Vec<u8>>,
    digests: HashMap<Vec<u8>, Option<Digest>>,
    links: HashMap<Vec<u8>, Option<PathBuf>>,
}

impl Files {
    pub(crate) fn status(&mut self, path: &Path) -> Option<Status> {
        if let Some(status) = self.statuses.get(bytes_of(path)) {
            return *status;
        }
        self.possible_links.insert(bytes_of(path).to_vec());
        *self.statuses.entry(bytes_of(path).to_vec()).or_insert(Status::of(path))
    }

    /// Reads the status again, since a job may have written `path`.
    pub(crate) fn refresh(&mut self, path: &Path) -> Refreshed {
        let now = Status::of(path);
        self.possible_links.insert(bytes_of(path).to_vec());
        match self.statuses.insert(bytes_of(path).to_vec(), now) {
            None => Refreshed::Unseen,
            Some(before) if before == now => Refreshed::Same,
            Some(_) => {
                self.digests.remove(bytes_of(path));
                Refreshed::Changed
            }
        }
    }

    /// The status of each path. Paths in the same folder share one lookup of that folder.
    pub(crate) fn statuses_of(&mut self, paths: &[&Path]) -> Vec<Option<Status>> {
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
        let mut links = Vec::new();
        for (folder, members) in &by_folder {
            stat_in_folder(folder, members, paths, &mut found, &mut links);
        }
        if found.iter().flatten().any(|status| status.caches_attributes) {
            links = by_folder.values().flatten().copied().collect();
            for (folder, members) in &by_folder {
                recheck_absent(folder, members, paths, &mut found);
            }
        }
        self.possible_links.extend(links.into_iter().map(|at| bytes_of(paths[at]).to_vec()));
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
        // GCC asks this of every part of every system header's path.
        let name = bytes_of(path);
        if self.statuses.contains_key(name) && !self.possible_links.contains(name) {
            return None;
        }
        let target = self.links.entry(bytes_of(path).to_vec());
        target.or_insert_with(|| fs::read_link(path).ok()).as_deref()
    }
}
