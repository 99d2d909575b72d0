//! The files that jobs read and write.

use std::ffi::OsString;
use std::path::PathBuf;

/// Names an artifact of one [`Plan`](crate::Plan).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ArtifactId(pub(crate) usize);

impl ArtifactId {
    /// The position in [`Plan::artifacts`](crate::Plan::artifacts).
    pub fn index(self) -> usize {
        self.0
    }
}

/// A file that jobs read or write. The variant says who owns it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Artifact {
    /// The user's file, spelled as they spelled it. Never changed.
    Input(PathBuf),
    /// The process's standard input, which any number of jobs may read as their standard input.
    Stdin,
    /// A file in the run's private folder. The plan keeps the name unique.
    Temporary { name: OsString },
    /// A temporary whose contents the planner already knows.
    Generated { name: OsString, contents: Vec<u8> },
    /// An output or saved temporary. It appears whole when its job succeeds, or not at all.
    Output(PathBuf),
    /// An output that its tool must write under the final name, because the name reaches the
    /// contents or side files. It is removed if its job starts and does not succeed.
    OutputInPlace(PathBuf),
    /// Bytes for the process's standard output, which appear in plan order.
    Stdout,
}
