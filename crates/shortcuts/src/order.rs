//! One job with its real paths, and its spelling as the arguments of a worker process.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

use offcc_job::Role;

/// Huge pages and longer free lists take a tenth off the time of a compiler or `ptxas`. The user's
/// own settings follow these, and so win.
const HEAP_TUNING: &str = "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=4194304:\
    glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=67108864:\
    glibc.malloc.tcache_count=1000";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order {
    pub role: Role,
    pub label: String,
    /// The run's private folder, which holds all outputs.
    pub private: PathBuf,
    pub inputs: Vec<PathBuf>,
    pub outputs: Vec<PathBuf>,
    pub program: PathBuf,
    pub args: Vec<OsString>,
}

impl Order {
    /// The role, label and folder, then three lists, each but the last after its length.
    pub fn to_words(&self) -> Vec<OsString> {
        let mut words = vec![self.role.name().into(), (&self.label).into(), (&self.private).into()];
        for files in [&self.inputs, &self.outputs] {
            words.push(files.len().to_string().into());
            words.extend(files.iter().map(OsString::from));
        }
        words.push((&self.program).into());
        words.extend_from_slice(&self.args);
        words
    }

    pub fn from_words(words: &[OsString]) -> Option<Self> {
        let ([role, label, private], mut rest) = words.split_first_chunk()?;
        let mut list = || {
            let files;
            (files, rest) = rest[1.min(rest.len())..]
                .split_at_checked(rest.first()?.to_str()?.parse().ok()?)?;
            Some(files.iter().map(PathBuf::from).collect())
        };
        let (inputs, outputs) = (list()?, list()?);
        let (program, args) = rest.split_first()?;
        Some(Self {
            role: Role::ALL.into_iter().find(|known| role == known.name())?,
            label: label.to_str()?.into(),
            private: private.into(),
            inputs,
            outputs,
            program: program.into(),
            args: args.to_vec(),
        })
    }

    /// The program, with no arguments yet.
    pub(crate) fn tool(&self) -> Command {
        let mut command = Command::new(&self.program);
        if !matches!(self.role, Role::Settings | Role::Packaging) {
            let tunables = [HEAP_TUNING.into()].into_iter().chain(env::var_os("GLIBC_TUNABLES"));
            command.env("GLIBC_TUNABLES", Vec::from_iter(tunables).join(":".as_ref()));
        }
        command
    }

    pub(crate) fn tuned_command(&self) -> Command {
        let mut command = self.tool();
        command.args(&self.args);
        command
    }

    /// Exactly as Clang would run it.
    pub(crate) fn plain_command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.args);
        command
    }

    pub(crate) fn is_compiler(&self) -> bool {
        self.args.first().is_some_and(|first| first == "-cc1")
    }

    pub(crate) fn has(&self, flag: &str) -> bool {
        self.args.iter().any(|arg| arg == flag)
    }

    /// The first argument that starts with one of `starts`.
    pub(crate) fn find(&self, starts: &[&str]) -> Option<&OsStr> {
        self.args.iter().map(OsString::as_os_str).find(|arg| starts_with_any(arg, starts))
    }

    /// The argument after each `flag`.
    pub(crate) fn values(&self, flag: &str) -> impl Iterator<Item = &OsStr> {
        self.args.windows(2).filter(move |pair| pair[0] == flag).map(|pair| &*pair[1])
    }
}

pub(crate) fn starts_with_any(arg: &OsStr, starts: &[&str]) -> bool {
    starts.iter().any(|start| arg.as_encoded_bytes().starts_with(start.as_bytes()))
}
