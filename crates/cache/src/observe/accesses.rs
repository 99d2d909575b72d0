//! What a tool has looked at so far, and the conditions that follow from it.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::SystemTime;

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};

use super::clock::is_zone_file;
use crate::condition::{Contents, State};
use crate::files::{Sort, Status};
use crate::grounds::Known;
use crate::marks::bytes_of;
use crate::store::Store;
use crate::{Cache, CacheConfig, Condition, Digest, Observations, Task};

const WORTH_A_THREAD: u64 = 20 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum AccessKind {
    Probe,
    Read,
    Link,
    Date,
}

struct Access {
    path: PathBuf,
    look: AccessKind,
    /// From just before the tool's own call.
    status: Option<Status>,
    /// Likewise, for a file whose dates might miss a change.
    early_digest: Option<Digest>,
}

pub(super) struct Accesses<'a> {
    task: &'a Task,
    store: Store,
    working_dir: PathBuf,
    all: Vec<Access>,
    positions: HashMap<(Vec<u8>, AccessKind), usize>,
    has_started: bool,
    /// The first thing that the tool did whose outcome cannot be seen.
    blind_spot: Option<String>,
    /// The first file outside the private folder that it wrote.
    side_output: Option<PathBuf>,
    /// The private files that it wrote, and so may read back.
    own_files: HashSet<PathBuf>,
}

impl<'a> Accesses<'a> {
    pub(super) fn new(task: &'a Task, config: &CacheConfig) -> Self {
        Self {
            task,
            store: Store::new(&config.folder),
            working_dir: config.working_dir.clone(),
            all: Vec::new(),
            positions: HashMap::default(),
            has_started: false,
            blind_spot: None,
            side_output: None,
            own_files: HashSet::default(),
        }
    }

    /// Returns the number so far. A path that is looked at again from here on counts again.
    pub(super) fn start_stage(&mut self) -> usize {
        self.positions.clear();
        self.all.len()
    }

    pub(super) fn note_blind_spot(&mut self, reason: impl Into<String>) {
        self.blind_spot.get_or_insert_with(|| reason.into());
    }

    pub(super) fn blind_spot(&self) -> Option<&str> {
        self.blind_spot.as_deref()
    }

    /// Another program could depend on anything: a script's variables, or the GPUs that it finds.
    pub(super) fn execute(&mut self, path: PathBuf) {
        if starts_with(&path, b"#!") {
            self.note_blind_spot(format!("'{}' is a script", path.display()));
        } else if self.has_started {
            self.note_blind_spot(format!("it runs '{}'", path.display()));
        }
        self.has_started |= path.is_file();
        self.look(path, AccessKind::Read);
    }

    pub(super) fn write(&mut self, path: &Path) {
        if path.starts_with(&self.task.private) {
            self.own_files.insert(path.into());
        } else if path != Path::new("/dev/null") && !path.is_dir() {
            self.side_output.get_or_insert_with(|| path.into());
        }
    }

    pub(super) fn look(&mut self, path: PathBuf, mut look: AccessKind) {
        let name = bytes_of(&path);
        if look == AccessKind::Read && names_a_descriptor(name) {
            return self.note_blind_spot(format!("it reads '{}'", path.display()));
        }
        if self.task.rules.uses_clock && is_zone_file(name) {
            return self.note_blind_spot("it uses __DATE__, __TIME__ or __TIMESTAMP__");
        }
        if name.starts_with(bytes_of(&self.task.private)) {
            return self.look_at_private_file(&path, look);
        }
        if is_machine_state(name) || look != AccessKind::Read && path == self.working_dir {
            return;
        }
        let status = Status::of(&path);
        if look == AccessKind::Read && status.is_some_and(|status| status.sort == Sort::Special) {
            return self.note_blind_spot(format!("'{}' is no regular file", path.display()));
        }
        let is_file = status.is_some_and(|status| status.sort == Sort::File);
        let rules = self.task.rules;
        if let Some(file) = status.filter(|_| look == AccessKind::Probe && is_file) {
            if rules.probes_for_dates && !is_program_or_library(&path, &file) {
                look = AccessKind::Date;
            } else if !rules.probes_for_presence {
                look = AccessKind::Read;
            }
        }
        // A reading takes the place of a probe.
        let kind = if look == AccessKind::Probe { AccessKind::Read } else { look };
        let position = *self.positions.entry((name.to_vec(), kind)).or_insert(self.all.len());
        if self.all.get(position).is_some_and(|old| old.look == look || look == AccessKind::Probe) {
            return;
        }
        // Where there are no stamps, hashing LLVM's libraries twice would slow every job.
        let may_change_unseen = |it: &Status| {
            !it.had_settled_by(SystemTime::now()) || it.stamp.is_none() && it.size <= WORTH_A_THREAD
        };
        let unsettled = status.filter(|it| look == AccessKind::Read && may_change_unseen(it));
        let early_digest = unsettled.and_then(|status| status.digest(&path, &self.store));
        let access = Access { path, look, status, early_digest };
        self.all.splice(position..self.all.len().min(position + 1), [access]);
    }

    /// A private file is gone by the next run, so it can count only as one of the task's inputs.
    fn look_at_private_file(&mut self, path: &Path, look: AccessKind) {
        let is_declared = || {
            self.task.inputs.iter().any(|input| input == path)
                || self.own_files.contains(path)
                || self.task.scratch.as_ref().is_some_and(|folder| path.starts_with(folder))
        };
        if look == AccessKind::Read && !is_declared() && path.is_file() {
            let name = path.file_name().unwrap_or_default().display();
            self.note_blind_spot(format!("it reads '{name}', which is not one of its inputs"));
        }
    }

    /// One condition for each access, in order. A file whose digest the cache knows is not read.
    pub(super) fn into_observations(self, cache: &Cache) -> Observations {
        let known = &cache.known_digests();
        self.hash_large_files(known);
        let writes = self.side_output.as_ref().map(|it| format!("it writes '{}'", it.display()));
        let uncacheable = self.blind_spot.clone().or(writes);
        let mut observations = Observations { conditions: Vec::new(), uncacheable };
        for access in &self.all {
            let state = self.state(access, known).unwrap_or_else(|| {
                let path = access.path.display();
                observations.uncacheable.get_or_insert(format!("'{path}' changed while it ran"));
                State::Absent
            });
            observations.conditions.push(Condition { path: bytes_of(&access.path).into(), state });
        }
        cache.store.grow(self.store.take_growth());
        observations
    }

    /// A first compile waits for LLVM's libraries to be hashed, while the other cores are idle.
    fn hash_large_files(&self, known: &Known) {
        let read = self.all.iter().filter(|access| access.look == AccessKind::Read);
        let files = read.filter_map(|access| Some((&access.path, access.status?)));
        let is_new =
            |it: &Status| it.settled_stamp().is_some_and(|stamp| !known.contains_key(&stamp));
        let large = files.filter(|(_, it)| it.size > WORTH_A_THREAD && is_new(it));
        thread::scope(|scope| {
            for (path, status) in large {
                let store = &self.store;
                let _ =
                    thread::Builder::new().spawn_scoped(scope, move || status.digest(path, store));
            }
        });
    }

    /// `None` if the tool may have seen something else.
    fn state(&self, access: &Access, known: &Known) -> Option<State> {
        let Access { path, look, status, early_digest } = access;
        if *look == AccessKind::Link {
            return Some(State::Link(fs::read_link(path).ok().map(|to| bytes_of(&to).into())));
        }
        let now = Status::of(path);
        let Some(then) = status else { return now.is_none().then_some(State::Absent) };
        if *look == AccessKind::Date {
            return now.filter(|now| now == then).map(|now| now.dated());
        }
        if *look == AccessKind::Probe {
            now.filter(|now| now.sort == then.sort)?;
            let present = State::Present { is_executable: then.is_executable };
            return Some(if then.sort == Sort::Folder { State::Folder } else { present });
        }
        let stamp = now.filter(|now| now == then)?.settled_stamp();
        let known = stamp.and_then(|stamp| known.get(&stamp));
        let digest = known.copied().or_else(|| then.digest(path, &self.store))?;
        if early_digest.is_some_and(|early| early != digest) {
            return None;
        }
        if then.sort == Sort::Folder {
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

/// Tools read these to size their threads or seed their names. The libraries that the loader's
/// index leads to count, and not the index, which every installed package changes.
fn is_machine_state(path: &[u8]) -> bool {
    let leads_out = || path.contains_str("/cwd/") || path.contains_str("/root/");
    [&b"/proc/"[..], b"/sys/"].iter().any(|start| path.starts_with(start)) && !leads_out()
        || [&b"/dev/null"[..], b"/dev/urandom", b"/dev/tty", b"/etc/ld.so.cache"].contains(&path)
}
