//! A command to run on a worker.

use std::collections::{BTreeMap, BTreeSet};

use crate::Blob;

/// Paths are relative, with `/` between their parts and no `.` or `..` among them.
#[derive(Clone, Debug, Default)]
pub struct Action {
    /// The program first: an absolute path, or one relative to `working_dir` that holds a `/`.
    pub arguments: Vec<String>,
    pub environment: BTreeMap<String, String>,
    /// Relative to the input root.
    pub inputs: BTreeMap<String, Input>,
    /// Relative to the input root, or empty for the root itself.
    pub working_dir: String,
    /// The files to bring back, relative to `working_dir`. The worker makes their folders.
    pub outputs: BTreeSet<String>,
    /// Folders whose files to bring back, for names that are not known. Subfolders are left out.
    pub output_folders: BTreeSet<String>,
    /// Those of `outputs` of which only the digest is wanted.
    pub hashed_outputs: BTreeSet<String>,
    /// Skip the server's action cache, for both the look-up and the result.
    pub is_uncached: bool,
}

#[derive(Clone, Debug)]
pub struct Input {
    pub blob: Blob,
    pub is_executable: bool,
}
