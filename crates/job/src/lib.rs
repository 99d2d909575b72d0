//! Jobs, artifacts and plans as plain data.
//!
//! A [`Plan`] is acyclic and each artifact has at most one producer. Paths stay symbolic until a
//! job is spawned, so random temporary names never reach a plan.

mod plan;
mod role;
mod script;
mod side_files;
mod subject;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

pub use plan::Plan;
pub use role::Role;
pub use script::verbose_line;
pub use side_files::pass_may_write_side_files;
pub use subject::Subject;

/// Names an artifact of one [`Plan`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ArtifactId(usize);

impl ArtifactId {
    /// The position in [`Plan::artifacts`].
    pub fn index(self) -> usize {
        self.0
    }
}

/// A file that jobs read or write. The variant says who owns it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Artifact {
    /// The user's file, spelled as they spelled it. Never changed.
    Input(PathBuf),
    /// The process's standard input, which any number of jobs may read through [`Job::stdin`].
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

/// One argument of a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Arg {
    Text(OsString),
    Reads(ArtifactId),
    Writes(ArtifactId),
    /// The parts, run together into one argument.
    Joined(Vec<Arg>),
}

impl Arg {
    pub fn text(text: impl Into<OsString>) -> Self {
        Self::Text(text.into())
    }

    /// `prefix` and `value` as one argument, as in `-input=FILE`.
    pub fn prefixed(prefix: impl Into<OsString>, value: Self) -> Self {
        Self::Joined(vec![Self::text(prefix), value])
    }

    /// The argument as the tool sees it, given where each artifact is read or written.
    pub fn resolve(&self, path: &impl Fn(ArtifactId, Access) -> PathBuf) -> OsString {
        match self {
            Self::Text(text) => text.clone(),
            Self::Reads(id) => path(*id, Access::Read).into(),
            Self::Writes(id) => path(*id, Access::Write).into(),
            Self::Joined(parts) => parts.iter().map(|part| part.resolve(path)).collect(),
        }
    }

    fn replace(&mut self, old: &Self, new: &Self) {
        match self {
            _ if self == old => *self = new.clone(),
            Self::Joined(parts) => parts.iter_mut().for_each(|part| part.replace(old, new)),
            _ => {}
        }
    }

    fn collect_artifacts(&self, wanted: Access, found: &mut Vec<ArtifactId>) {
        match (self, wanted) {
            (Self::Reads(id), Access::Read) | (Self::Writes(id), Access::Write) => found.push(*id),
            (Self::Joined(parts), _) => {
                parts.iter().for_each(|part| part.collect_artifacts(wanted, found));
            }
            _ => {}
        }
    }
}

/// How a job uses an artifact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// One run of one program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Job {
    /// What the job does, as a noun phrase for messages: `ptxas for sm_80 of a.cu`.
    /// [`Job::subject`] reads the target and the source from it.
    pub label: String,
    pub program: PathBuf,
    pub args: Vec<Arg>,
    /// What the job reads as its standard input; otherwise it reads nothing.
    pub stdin: Option<ArtifactId>,
    /// Artifacts that the job reads although no argument names them.
    pub implicit_inputs: Vec<ArtifactId>,
    /// Variables of offcc's environment that the program does not get.
    pub unset_variables: &'static [&'static str],
    /// A guess at the running time in milliseconds. Only the order of the guesses matters.
    pub cost: u64,
    /// A job without a role is never cached.
    pub role: Option<Role>,
}

impl Job {
    pub fn new(label: impl Into<String>, program: impl Into<PathBuf>, args: Vec<Arg>) -> Self {
        Self {
            label: label.into(),
            program: program.into(),
            args,
            stdin: None,
            implicit_inputs: Vec::new(),
            unset_variables: &[],
            cost: 1,
            role: None,
        }
    }

    pub fn with_cost(self, cost: u64) -> Self {
        Self { cost, ..self }
    }

    pub fn with_role(self, role: Role) -> Self {
        Self { role: Some(role), ..self }
    }

    /// Puts `new` wherever `old` is an argument or a part of one.
    pub fn replace(&mut self, old: &Arg, new: &Arg) {
        self.args.iter_mut().for_each(|arg| arg.replace(old, new));
    }

    pub fn inputs(&self) -> Vec<ArtifactId> {
        let mut inputs = self.named_artifacts(Access::Read);
        inputs.extend(self.stdin.iter().chain(&self.implicit_inputs));
        inputs
    }

    /// Each once, however many arguments name it.
    pub fn outputs(&self) -> Vec<ArtifactId> {
        let (mut outputs, mut seen) = (self.named_artifacts(Access::Write), BTreeSet::new());
        outputs.retain(|&id| seen.insert(id));
        outputs
    }

    fn named_artifacts(&self, access: Access) -> Vec<ArtifactId> {
        let mut found = Vec::new();
        self.args.iter().for_each(|arg| arg.collect_artifacts(access, &mut found));
        found
    }
}
