//! The paths that a tool has accessed so far, and the conditions that follow from them.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::SystemTime;

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};

use super::clock::is_zone_file;
use super::listings::Listings;
use crate::condition::{Contents, State};
use crate::files::{FileKind, Status};
use crate::manifest::KnownDigests;
use crate::placeholders::bytes_of;
use crate::store::Store;
use crate::{Cache, CacheConfig, Condition, Digest, FILE_CHANGED, Observations, Task, loader};

/// Files above this size are hashed on threads of their own.
const LARGE_FILE_SIZE: u64 = 20 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum AccessKind {
    Probe,
    Read,
    Link,
    Date,
}

struct Access {
    path: PathBuf,
    kind: AccessKind,
    /// The path's status just before the tool's call.
    status: Option<Status>,
    /// Its digest at that time, if its timestamps might not show a change during the run.
    early_digest: Option<Digest>,
}

pub(super) struct Accesses<'a> {
    task: &'a Task,
    store: Store,
    working_dir: PathBuf,
    all: Vec<Access>,
    positions: HashMap<(Vec<u8>, AccessKind), usize>,
    listings: Listings,
    has_started: bool,
    /// Describes the first action of the tool whose effect cannot be observed.
    unobservable: Option<String>,
    /// The first file outside the private folder that it wrote.
    side_output: Option<PathBuf>,
    /// The private files that it wrote, and so may read back.
    own_files: HashSet<PathBuf>,
}

impl<'a> Accesses<'a> {
    pub(super) fn new(task: &'a Task, config: &CacheConfig) -> Self {
        Self {
            task,
            store: Store::new(config),
            working_dir: config.working_dir.clone(),
            all: Vec::new(),
            positions: HashMap::default(),
            listings: Listings::default(),
            has_started: false,
            unobservable: None,
            side_output: None,
            own_files: HashSet::default(),
        }
    }

    /// Returns the number of accesses so far. Later accesses to the same paths are recorded again.
    pub(super) fn start_stage(&mut self) -> usize {
        self.positions.clear();
        self.listings = Listings::default();
        self.all.len()
    }

    pub(super) fn note_unobservable(&mut self, reason: impl Into<String>) {
        self.unobservable.get_or_insert_with(|| reason.into());
    }

    pub(super) fn unobservable(&self) -> Option<&str> {
        self.unobservable.as_deref()
    }

    /// A script or an unexpected child program makes the run uncacheable, because it may depend on
    /// any variable or on the machine's GPUs.
    pub(super) fn execute(&mut self, path: PathBuf) {
        let is_expected =
            self.task.child_programs.iter().any(|end| bytes_of(&path).ends_with_str(end));
        if starts_with(&path, b"#!") {
            self.note_unobservable(format!("its tool is a script: '{}'", path.display()));
        } else if self.has_started && !is_expected {
            self.note_unobservable(format!("it runs another program: '{}'", path.display()));
        }
        self.has_started |= path.is_file();
        self.record(path, AccessKind::Read);
    }

    pub(super) fn write(&mut self, path: &Path) {
        if path.starts_with(&self.task.private) {
            self.own_files.insert(path.into());
        } else if path != Path::new("/dev/null") && !path.is_dir() {
            self.side_output.get_or_insert_with(|| path.into());
        }
    }

    pub(super) fn record(&mut self, path: PathBuf, mut kind: AccessKind) {
        let name = bytes_of(&path);
        if kind == AccessKind::Read && names_a_descriptor(name) {
            return self
                .note_unobservable(format!("it reads a pipe or device: '{}'", path.display()));
        }
        if self.task.rules.uses_clock && is_zone_file(name) {
            return self.note_unobservable("it uses __DATE__, __TIME__ or __TIMESTAMP__");
        }
        if name.starts_with(bytes_of(&self.task.private)) {
            return self.record_private_file(&path, kind);
        }
        if is_machine_state(name)
            || kind != AccessKind::Read && path == self.working_dir
            || self.listings.lack(name)
        {
            return;
        }
        // GCC reads thousands of links, and only their targets count.
        let status = if kind == AccessKind::Link { None } else { Status::of(&path) };
        if kind == AccessKind::Read && status.is_some_and(|status| status.kind == FileKind::Special)
        {
            return self
                .note_unobservable(format!("it reads a pipe or device: '{}'", path.display()));
        }
        if kind == AccessKind::Probe
            && let Some(file) = status.filter(|it| it.kind == FileKind::File)
        {
            kind = self.kind_of_probe(&path, &file);
        }
        // Reads and probes share a position, so that a read replaces an earlier probe.
        let key = if kind == AccessKind::Probe { AccessKind::Read } else { kind };
        let position = *self.positions.entry((name.to_vec(), key)).or_insert(self.all.len());
        if self.all.get(position).is_some_and(|old| old.kind == kind || kind == AccessKind::Probe) {
            return;
        }
        // Where there are no stamps, hashing LLVM's libraries twice would slow every job.
        let may_change_unseen = |it: &Status| {
            !it.had_settled_by(SystemTime::now())
                || it.stamp.is_none() && it.size <= LARGE_FILE_SIZE
        };
        let unsettled = status.filter(|it| kind == AccessKind::Read && may_change_unseen(it));
        let early_digest = unsettled.and_then(|status| status.digest(&path, &self.store));
        let is_absent = status.is_none() && kind != AccessKind::Link;
        let to_list =
            is_absent.then(|| self.listings.count_absent(name)).flatten().map(Path::to_owned);
        let access = Access { path, kind, status, early_digest };
        match self.all.get_mut(position) {
            Some(earlier) => *earlier = access,
            None => self.all.push(access),
        }
        if let Some(folder) = to_list {
            self.record(folder.clone(), AccessKind::Read);
            self.listings.read(&folder);
        }
    }

    /// What the tool's outputs may depend on when it calls `stat` on a regular file.
    fn kind_of_probe(&self, path: &Path, file: &Status) -> AccessKind {
        let rules = self.task.rules;
        if rules.probes_for_dates && !is_program_or_library(path, file) {
            AccessKind::Date
        } else if rules.probes_for_presence {
            AccessKind::Probe
        } else {
            AccessKind::Read
        }
    }

    /// Private files differ in each run, so reading one that is not in the key is uncacheable.
    fn record_private_file(&mut self, path: &Path, kind: AccessKind) {
        let is_declared = || {
            self.task.inputs.iter().any(|input| input == path)
                || self.own_files.contains(path)
                || self.task.scratch.as_ref().is_some_and(|folder| path.starts_with(folder))
        };
        if kind == AccessKind::Read && !is_declared() && path.is_file() {
            let name = path.file_name().unwrap_or_default().display();
            self.note_unobservable(format!(
                "it reads a temporary that is not one of its inputs: '{name}'"
            ));
        }
    }

    /// One condition for each access, in order. A file whose digest the cache knows is not read.
    pub(super) fn into_observations(self, cache: &Cache) -> Observations {
        let known = &cache.known_digests();
        self.hash_large_files(known);
        let writes = self
            .side_output
            .as_ref()
            .map(|it| format!("it writes a side file: '{}'", it.display()));
        let uncacheable = self.unobservable.clone().or(writes);
        let mut observations = Observations { conditions: Vec::new(), uncacheable };
        for access in &self.all {
            let state = self.state(access, known).unwrap_or_else(|| {
                let path = access.path.display();
                observations.uncacheable.get_or_insert(format!("{FILE_CHANGED}: '{path}'"));
                State::Absent
            });
            observations.conditions.push(Condition { path: bytes_of(&access.path).into(), state });
        }
        cache.store.grow(self.store.take_growth());
        observations
    }

    /// Hashes large files such as LLVM's libraries in parallel, which speeds up a first compile.
    /// `Status::digest` stores the digests, and `state` finds them there.
    fn hash_large_files(&self, known: &KnownDigests) {
        let read = self.all.iter().filter(|access| access.kind == AccessKind::Read);
        let files = read.filter_map(|access| Some((&access.path, access.status?)));
        let is_new =
            |it: &Status| it.settled_stamp().is_some_and(|stamp| !known.contains_key(&stamp));
        let large = files.filter(|(_, it)| it.size > LARGE_FILE_SIZE && is_new(it));
        thread::scope(|scope| {
            for (path, status) in large {
                let store = &self.store;
                let _ =
                    thread::Builder::new().spawn_scoped(scope, move || status.digest(path, store));
            }
        });
    }

    fn library_names(&self) -> Vec<Vec<u8>> {
        let read = self.all.iter().filter(|it| it.kind == AccessKind::Read && it.status.is_some());
        let names = read.filter_map(|it| Some(it.path.file_name()?.as_encoded_bytes()));
        names.filter(|name| name.contains_str(".so")).map(Vec::from).collect()
    }

    /// `None` if the path changed while the tool ran.
    fn state(&self, access: &Access, known: &KnownDigests) -> Option<State> {
        let Access { path, kind, status, early_digest } = access;
        if *kind == AccessKind::Link {
            return Some(State::Link(fs::read_link(path).ok().map(|to| bytes_of(&to).into())));
        }
        let now = Status::of(path);
        let Some(then) = status else { return now.is_none().then_some(State::Absent) };
        if *kind == AccessKind::Date {
            return now.filter(|now| now == then).as_ref().map(State::dated);
        }
        if *kind == AccessKind::Probe {
            now.filter(|now| now.kind == then.kind)?;
            let present = State::Present { is_executable: then.is_executable };
            return Some(if then.kind == FileKind::Folder { State::Folder } else { present });
        }
        let stamp = now.filter(|now| now == then)?.settled_stamp();
        if bytes_of(path) == loader::INDEX {
            let names = self.library_names();
            let digest = loader::digest_of_entries(path, &names);
            return Some(State::Libraries(names, digest));
        }
        let known = stamp.and_then(|stamp| known.get(&stamp));
        let digest = known.copied().or_else(|| then.digest(path, &self.store))?;
        if early_digest.is_some_and(|early| early != digest) {
            return None;
        }
        if then.kind == FileKind::Folder {
            return Some(State::Listing(digest, stamp));
        }
        let is_tool = is_program_or_library(path, then);
        let inode = (self.task.rules.uses_inodes && !is_tool).then_some(then.inode);
        Some(State::Contents(Contents { digest, size: then.size, stamp, is_tool, inode }))
    }
}

fn starts_with(path: &Path, magic: &[u8]) -> bool {
    let mut start = vec![0; magic.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == magic
}

fn is_program_or_library(path: &Path, status: &Status) -> bool {
    (status.is_executable || bytes_of(path).contains_str(".so")) && starts_with(path, b"\x7fELF")
}

fn names_a_descriptor(path: &[u8]) -> bool {
    path == b"/dev/stdin" || path.starts_with(b"/dev/fd/") || path.starts_with(b"/proc/self/fd/")
}

/// Files that do not affect outputs: tools read them to choose thread counts or random names.
fn is_machine_state(path: &[u8]) -> bool {
    let leads_out = || path.contains_str("/cwd/") || path.contains_str("/root/");
    [&b"/proc/"[..], b"/sys/"].iter().any(|start| path.starts_with(start)) && !leads_out()
        || [&b"/dev/null"[..], b"/dev/urandom", b"/dev/tty"].contains(&path)
}
