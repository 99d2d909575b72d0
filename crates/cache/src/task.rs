//! What tells one piece of work from another.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// All that is known of a result before its tool runs. The rest is observed.
#[derive(Clone, Debug)]
pub struct Task {
    /// What statistics call it: `device pass`, `preamble`, `ptxas`.
    pub kind: &'static str,
    /// Names it for explanations. Without a name, less is explained.
    pub label: String,
    /// The program, its arguments and anything else that counts, with real paths.
    pub words: Vec<OsString>,
    /// The environment variables that count, each as `NAME=value`, sorted.
    pub variables: Vec<OsString>,
    /// The run's private folder. Its files count only as `inputs`, and tools may write in it.
    pub private: PathBuf,
    /// A folder in `private` whose files the caller has accounted for, so that the tool may read them.
    pub scratch: Option<PathBuf>,
    /// Files that count by their contents. A private one's name does not count.
    pub inputs: Vec<PathBuf>,
    /// Private files that the tool may write.
    pub outputs: Vec<PathBuf>,
    /// The one of `outputs` that lists paths, and may have another checkout's put in their place.
    pub path_list: Option<PathBuf>,
    pub rules: Rules,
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
            rules: Rules::default(),
        }
    }

    /// The same for a part of this task's work, which runs in the same environment.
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

/// What the tool does with the things that it looks at.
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
