//! Turns the paths in a step's arguments into artifacts.
//!
//! A temporary keeps the name that `nvcc --keep` gives it, because those names reach the object and
//! the files include each other by them.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use offcc_job::{Access, Arg, Artifact, ArtifactId};

use super::Planner;
use crate::steps::{FileArg, Step, Tool, as_path, file_name, temporary_name};

impl<'a> Planner<'a> {
    pub(super) fn args(&mut self, step: &Step<'a>) -> Vec<Arg> {
        let mut args = Vec::from_iter(step.args.iter().map(|arg| text(arg)));
        for file in &step.files {
            let (word, arg) = (&step.args[file.position], self.file_arg(step, file));
            let (before, after) = (&word[..file.range.start], &word[file.range.end..]);
            args[file.position] = match (before, after) {
                ([], []) => arg,
                _ => Arg::Joined(vec![text(before), arg, text(after)]),
            };
        }
        let starts_from_source = matches!(step.tool, Tool::Preprocessor | Tool::HostCompiler)
            && step.paths(Access::Read).next().is_none();
        if let Some(position) = step.operand().filter(|_| starts_from_source) {
            let source = Artifact::Input(as_path(&step.args[position]).into());
            args[position] = Arg::Reads(self.plan.add_artifact(source));
        }
        args
    }

    fn file_arg(&mut self, step: &Step, file: &FileArg<'a>) -> Arg {
        let path = file.path;
        if file.access == Access::Read {
            return Arg::Reads(self.files[path]);
        }
        // Only `nvlink` writes a file that an earlier step has written.
        if self.files.contains_key(path) {
            let own = self.add_named_after(step.value("-o").unwrap_or(path), ".reg.c");
            self.registrations.push(own);
            return Arg::Writes(own);
        }
        let name = temporary_name(path);
        let artifact = match name {
            Some(name) => Artifact::Temporary { name: OsStr::from_bytes(name).into() },
            None if self.invocation.keeps_files || step.tool == Tool::HostLinker => {
                Artifact::OutputInPlace(as_path(path).into())
            }
            None => Artifact::Output(as_path(path).into()),
        };
        let id = self.plan.add_artifact(artifact);
        self.files.insert(path, id);
        let is_unread = name.is_some() && self.steps.readers(path).next().is_none();
        // A file that nothing reads is not stored. The main output is, so that the job has a result
        // to keep its warnings with.
        if is_unread && step.value("-o") != Some(path) {
            Arg::Mentions(id)
        } else {
            Arg::Writes(id)
        }
    }

    /// A stored result may hold only for the same names, so they must not depend on the other jobs.
    pub(super) fn add_named_after(&mut self, path: &[u8], suffix: &str) -> ArtifactId {
        let name = OsString::from_vec([file_name(path), suffix.as_bytes()].concat());
        self.plan.add_artifact(Artifact::Temporary { name })
    }

    /// Gives the temporary `id` a longer name, and returns a new one with its old name.
    pub(super) fn take_name(&mut self, id: ArtifactId, suffix: &str) -> ArtifactId {
        let old = self.plan.artifact(id).clone();
        self.plan.extend_name(id, suffix);
        self.plan.add_artifact(old)
    }
}

fn text(bytes: &[u8]) -> Arg {
    Arg::text(OsStr::from_bytes(bytes))
}
