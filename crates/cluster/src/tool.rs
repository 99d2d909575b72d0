//! A program with its libraries and its loader, which all travel as inputs of the action. So the
//! tool is part of the action's identity, and no tool of the worker's own is ever run.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use offcc_cache::{Cache, Digest, Observations, Task, variables_where};
use offcc_remote::{Action, Input};

use crate::blob_of;

const LOADER: &str = ".tool/loader";
const LIBRARIES: &str = ".tool/lib";
const PROGRAMS: &str = ".tool/bin";

pub struct Tool {
    /// What the loader looked at, as it does in every run here.
    pub observations: Observations,
    pub(crate) name: String,
    files: BTreeMap<String, Input>,
}

impl Tool {
    /// `None` unless `program` is one that the GNU C library's loader starts.
    pub fn of(cache: &mut Cache, program: &Path, private: &Path) -> Option<Self> {
        let (listing, observations) = list_libraries(cache, program, private)?;
        let name = program.file_name()?.to_str()?.to_owned();
        let mut paths = BTreeMap::from([(format!("{PROGRAMS}/{name}"), program)]);
        // `NAME => PATH (ADDRESS)`; the loader, `PATH (ADDRESS)`; the kernel's own, `NAME (ADDRESS)`.
        for line in str::from_utf8(&listing).ok()?.lines() {
            let (library, _address) = line.trim_start().rsplit_once(" (")?;
            let (place, path) = match library.split_once(" => ") {
                Some((name, path)) if !name.contains('/') => (format!("{LIBRARIES}/{name}"), path),
                Some((_, path)) => (LOADER.into(), path),
                None if library.contains('/') => (LOADER.into(), library),
                None => continue,
            };
            // A second path is a library that the loader would not look for among ours.
            if paths.insert(place, Path::new(path)).is_some() {
                return None;
            }
        }
        paths.get(LOADER)?;
        let files = paths.into_iter().map(|(place, path)| {
            let digest = cache.digest_of(path)?;
            let (blob, is_executable) = (blob_of(cache, path, digest)?, place == LOADER);
            Some((place, Input { blob, is_executable }))
        });
        Some(Self { observations, name, files: files.collect::<Option<_>>()? })
    }

    pub(crate) fn identity(&self) -> Digest {
        Digest::of_parts(self.files.values().map(|file| file.blob.digest().sha256))
    }

    /// Starts the tool, with `loader_flags` for its loader. The inputs are relative to the working
    /// folder, which is the root.
    pub(crate) fn action(&self, loader_flags: &[&str]) -> Action {
        // The empty name is the program's. Folders named within these files are the worker's own.
        let libraries = self.files.keys().filter(|place| place.starts_with(LIBRARIES));
        let ignore_folders_in = String::from_iter(libraries.map(|place| format!(":{place}")));
        let program = format!("{PROGRAMS}/{}", self.name);
        let start = [LOADER, "--inhibit-cache", "--inhibit-rpath", &ignore_folders_in];
        let words =
            [&start[..], &["--library-path", LIBRARIES], loader_flags, &[&program]].concat();
        let arguments = words.into_iter().map(String::from).collect();
        Action { arguments, inputs: self.files.clone(), ..Action::default() }
    }
}

/// As `ldd` does it. The answer is stored like any other.
fn list_libraries(
    cache: &mut Cache,
    program: &Path,
    private: &Path,
) -> Option<(Vec<u8>, Observations)> {
    const ASKS_LOADER: &str = "LD_TRACE_LOADED_OBJECTS";
    let words = vec![program.into(), ASKS_LOADER.into()];
    let variables = variables_where(|name| name.as_encoded_bytes().starts_with(b"LD_"));
    let task = Task { words, ..Task::new("library list", private, variables) };
    if let Ok(entry) = cache.find(&task) {
        cache.count_hit(task.kind, entry.time());
        return Some((cache.replay(&task, &entry)?.stdout, entry.observations()));
    }
    let mut command = Command::new(program);
    command.env(ASKS_LOADER, "1");
    let run = cache.observe(&task, command).ok()?;
    if !run.output.status.success() || run.observations.uncacheable.is_some() {
        return None;
    }
    cache.store_result(&task, &run.output, &run.observations, run.time, false);
    Some((run.output.stdout, run.observations))
}
