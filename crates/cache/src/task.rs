//! The description of a cacheable piece of work, from which its key is made.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::Digest;

/// All that is known of a result before its tool runs. The rest is observed.
#[derive(Clone, Debug)]
pub struct Task {
    /// What statistics call it: `device pass`, `preamble`, `ptxas`.
    pub kind: &'static str,
    /// Identifies the task across runs, for `offcc cache explain`. It may be empty.
    pub label: String,
    /// The program, its arguments and any other text for the key, with real paths.
    pub words: Vec<OsString>,
    /// The environment variables in the key, each as `NAME=value`, sorted.
    pub variables: Vec<OsString>,
    /// The run's temporary folder. The tool may write in it, and may read the `inputs` there.
    pub private: PathBuf,
    /// A folder in `private` whose files the caller has accounted for, so that the tool may read them.
    pub scratch: Option<PathBuf>,
    /// Files whose contents are in the key. The names of private ones are not.
    pub inputs: Vec<PathBuf>,
    /// Private files that the tool may write.
    pub outputs: Vec<PathBuf>,
    /// The output that lists paths, such as a depfile. A hit rewrites them for this checkout.
    pub path_list: Option<PathBuf>,
    /// How the paths end of the programs that the tool may start. The key must cover their variables.
    pub child_programs: Vec<String>,
    pub rules: Rules,
    /// Its outputs are read through [`Cache::stored_output`](crate::Cache::stored_output), and so
    /// must not be compressed.
    pub is_used_in_place: bool,
}

impl Task {
    /// A task with no words or files yet.
    pub fn new(kind: &'static str, private: &Path, variables: Vec<OsString>) -> Self {
        Self {
            kind,
            label: String::new(),
            words: Vec::new(),
            variables,
            private: private.into(),
            scratch: None,
            inputs: Vec::new(),
            outputs: Vec::new(),
            path_list: None,
            child_programs: Vec::new(),
            rules: Rules::default(),
            is_used_in_place: false,
        }
    }

    /// An empty task for a part of this task's work, with the same folder and variables.
    pub fn part(&self, kind: &'static str) -> Self {
        Self::new(kind, &self.private, self.variables.clone())
    }
}

/// The variables of this process whose names are wanted, in the form of [`Task::variables`].
pub fn variables_where(is_wanted: impl Fn(&OsStr) -> bool) -> Vec<OsString> {
    let wanted = env::vars_os().filter(|(name, _)| is_wanted(name));
    let mut variables =
        Vec::from_iter(wanted.map(|(name, value)| [name, value].join("=".as_ref())));
    variables.sort();
    variables
}

/// Stands for all variables in the key of a tool that may read any. It keeps their values, which may
/// be secret, off the disk.
pub fn environment_digest() -> Digest {
    /// Prefixes of the variables that shells, make and offcc change from one run to the next.
    const VOLATILE: [&str; 7] =
        ["MAKE", "MFLAGS", "CARGO_MAKEFLAGS", "OFFCC_", "OLDPWD", "SHLVL", "TMPDIR"];
    let is_volatile =
        |name: &[u8]| name == b"_" || VOLATILE.iter().any(|it| name.starts_with(it.as_bytes()));
    let variables =
        env::vars_os().map(|(name, value)| [name, value].map(OsString::into_encoded_bytes));
    let mut variables = Vec::from_iter(variables.filter(|[name, _]| !is_volatile(name)));
    variables.sort();
    Digest::of_value(&variables)
}

/// Which properties of files and of the machine can affect the tool's outputs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rules {
    /// A file that it probes and does not open counts only by its presence.
    pub probes_for_presence: bool,
    /// The size and date of a file that it probes reach its outputs.
    pub probes_for_dates: bool,
    /// The device and inode numbers of the files that it reads reach its outputs.
    pub uses_inodes: bool,
    /// If it asks for the local time, that reaches its outputs.
    pub uses_clock: bool,
    /// It may write files besides its outputs, so it must not be stopped and run again.
    pub may_write_side_files: bool,
}
