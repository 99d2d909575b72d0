//! A program and its arguments, with artifacts in the place of paths.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

use crate::ArtifactId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Command {
    pub program: PathBuf,
    pub args: Vec<Arg>,
    /// What the program reads as its standard input; otherwise it reads nothing.
    pub stdin: Option<ArtifactId>,
    /// Artifacts that it reads although no argument names them.
    pub implicit_inputs: Vec<ArtifactId>,
    /// Variables that it gets besides those of offcc's environment, or in their place.
    pub variables: Vec<(OsString, OsString)>,
    /// Variables of offcc's environment that it does not get.
    pub unset_variables: &'static [&'static str],
}

impl Command {
    pub fn new(program: impl Into<PathBuf>, args: Vec<Arg>) -> Self {
        Self {
            program: program.into(),
            args,
            stdin: None,
            implicit_inputs: Vec::new(),
            variables: Vec::new(),
            unset_variables: &[],
        }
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

/// One argument of a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Arg {
    Text(OsString),
    Reads(ArtifactId),
    Writes(ArtifactId),
    /// The path of a temporary that is neither an input nor an output, such as a file that a tool
    /// insists on writing and nothing reads.
    Mentions(ArtifactId),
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
            Self::Writes(id) | Self::Mentions(id) => path(*id, Access::Write).into(),
            Self::Joined(parts) => parts.iter().map(|part| part.resolve(path)).collect(),
        }
    }

    /// Whether the argument, or a part of it, names `output` as a file to write.
    pub fn writes(&self, output: ArtifactId) -> bool {
        let mut written = Vec::new();
        self.collect_artifacts(Access::Write, &mut written);
        written.contains(&output)
    }

    /// Whether the argument, or a part of it, is a [mention](Self::Mentions).
    pub fn has_mention(&self) -> bool {
        match self {
            Self::Joined(parts) => parts.iter().any(Self::has_mention),
            other => matches!(other, Self::Mentions(_)),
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
