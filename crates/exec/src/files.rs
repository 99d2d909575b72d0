//! Where each artifact of a running plan lives, from before its first use to after its last.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use offcc_job::{Access, Artifact, ArtifactId, Job, Plan};

use crate::Call;
use crate::destination::{self, Destination, FileIdentity, cannot_write};
use crate::folder::PrivateFolder;
use crate::signals::unless_interrupted;

pub(crate) struct Files<'a> {
    plan: &'a Plan,
    private: &'a PrivateFolder,
    /// This plan's part of the private folder.
    folder: PathBuf,
    /// By artifact; `None` for all but the user's outputs.
    destinations: Vec<Option<Destination>>,
    /// By artifact: the number of unfinished jobs that read or write it. It is deleted at zero.
    uses_left: Vec<usize>,
    /// File names that repeat in the plan, in lower case since some file systems ignore case.
    shared_names: HashSet<OsString>,
}

impl<'a> Files<'a> {
    pub(crate) fn new(plan: &'a Plan, private: &'a PrivateFolder) -> Result<Self> {
        let mut destinations: Vec<_> = plan.artifacts().iter().map(|_| None).collect();
        let mut uses_left = vec![0; destinations.len()];
        for job in plan.jobs() {
            for id in job.inputs() {
                uses_left[id.index()] += 1;
            }
            for id in job.outputs() {
                uses_left[id.index()] += 1;
                destinations[id.index()] = check_destination(plan.artifact(id))?;
            }
        }
        let folder = private.fresh_path("plan");
        fs::create_dir(&folder).with_context(|| cannot_create(&folder))?;
        let mut seen = HashSet::new();
        let names = plan.artifacts().iter().filter_map(file_name).map(OsStr::to_ascii_lowercase);
        let shared_names = names.filter(|name| !seen.insert(name.clone())).collect();
        Ok(Self { plan, private, folder, destinations, uses_left, shared_names })
    }

    /// Which of the user's regular files `id` is, if a job writes it.
    pub(crate) fn identity(&self, id: ArtifactId) -> Option<&FileIdentity> {
        match &self.destinations[id.index()] {
            Some(Destination::File(identity)) => Some(identity),
            _ => None,
        }
    }

    pub(crate) fn path(&self, id: ArtifactId, access: Access) -> PathBuf {
        match self.plan.artifact(id) {
            Artifact::Input(path) | Artifact::OutputInPlace(path) => path.clone(),
            Artifact::Output(path) if access == Access::Read && self.identity(id).is_some() => {
                path.clone()
            }
            Artifact::Output(path) => {
                let staging_folder = self.staging_folder(id);
                staging_folder
                    .as_ref()
                    .unwrap_or(&self.folder)
                    .join(path.file_name().unwrap_or_default())
            }
            Artifact::Temporary { name } | Artifact::Generated { name, .. } => {
                self.folder.join(name)
            }
            Artifact::Stdin => self.private.path().join(".stdin"),
            Artifact::Stdout => self.unique_path(id),
        }
    }

    pub(crate) fn command(&self, job: &Job) -> Vec<OsString> {
        let args =
            job.command.args.iter().map(|arg| arg.resolve(&|id, access| self.path(id, access)));
        [job.command.program.clone().into()].into_iter().chain(args).collect()
    }

    pub(crate) fn call<'j>(&self, job: &'j Job) -> Call<'j>
    where
        'a: 'j,
    {
        let paths = |ids: Vec<_>, access| ids.into_iter().map(|id| self.path(id, access)).collect();
        Call {
            job,
            args: self.command(job).split_off(1),
            inputs: paths(job.inputs(), Access::Read),
            outputs: paths(job.outputs(), Access::Write),
            private_folder: self.private.path(),
        }
    }

    /// Creates what `job` needs and no other job writes.
    pub(crate) fn prepare(&self, job: &Job) -> Result<()> {
        for id in job.inputs() {
            let path = self.path(id, Access::Read);
            match self.plan.artifact(id) {
                Artifact::Generated { contents, .. } if !path.exists() => {
                    fs::write(&path, contents).with_context(|| cannot_create(&path))?;
                }
                Artifact::Stdin if !path.exists() => spool_stdin(&path)?,
                _ => {}
            }
        }
        for staging_folder in job.outputs().into_iter().filter_map(|id| self.staging_folder(id)) {
            fs::create_dir_all(&staging_folder).with_context(|| cannot_create(&staging_folder))?;
        }
        Ok(())
    }

    /// Moves a successful job's outputs to their destinations, and deletes unneeded temporaries.
    pub(crate) fn publish(&mut self, job: &Job) -> Result<()> {
        for id in job.outputs().into_iter().filter(|&id| self.identity(id).is_some()) {
            let staged = self.path(id, Access::Write);
            if let Artifact::Output(path) = self.plan.artifact(id)
                && staged.exists()
            {
                destination::replace(&staged, path, self.private)
                    .with_context(|| cannot_write(path))?;
            }
        }
        for id in job.outputs() {
            if !self.is_streamed(id) {
                self.finish_use(id);
            }
        }
        for id in job.inputs() {
            self.finish_use(id);
        }
        Ok(())
    }

    /// Writes a job's outputs to standard output, devices and fifos. Call it in plan order.
    pub(crate) fn deliver_streams(&mut self, job: &Job, stdout: &mut Vec<u8>) -> Result<()> {
        for id in job.outputs() {
            if !self.is_streamed(id) {
                continue;
            }
            let staged = self.path(id, Access::Write);
            match self.plan.artifact(id).clone() {
                _ if !staged.exists() => {}
                Artifact::Output(path) => unless_interrupted(move || {
                    destination::write_into(&staged, &path).with_context(|| cannot_write(&path))
                })?,
                _ => {
                    File::open(&staged)
                        .and_then(|mut file| file.read_to_end(stdout))
                        .with_context(|| format!("unable to read the output of {}", job.subject))?;
                }
            }
            self.finish_use(id);
        }
        Ok(())
    }

    /// Removes what a job that started and did not succeed may have half written.
    pub(crate) fn discard(&self, job: &Job) {
        for id in job.outputs() {
            if let Artifact::OutputInPlace(path) = self.plan.artifact(id)
                && self.identity(id).is_some()
                && path.is_file()
            {
                let _ = fs::remove_file(path);
            }
        }
    }

    /// Removes all of a job's outputs before a retry, because a tool may append to them.
    pub(crate) fn reset(&self, job: &Job) {
        self.discard(job);
        for id in job.outputs() {
            if !matches!(self.plan.artifact(id), Artifact::OutputInPlace(_)) {
                let _ = fs::remove_file(self.path(id, Access::Write));
            }
        }
    }

    /// Outputs are staged under their final file name. This is the separate folder for an output
    /// whose name could collide with another file's.
    fn staging_folder(&self, id: ArtifactId) -> Option<PathBuf> {
        let Artifact::Output(path) = self.plan.artifact(id) else { return None };
        let is_free = path.file_name().is_some_and(|name| {
            !self.shared_names.contains(&name.to_ascii_lowercase())
                && !name.as_encoded_bytes().starts_with(b".")
        });
        (!is_free).then(|| self.unique_path(id))
    }

    /// No other file in the plan's folder starts with a dot.
    fn unique_path(&self, id: ArtifactId) -> PathBuf {
        self.folder.join(format!(".out-{}", id.index()))
    }

    fn is_streamed(&self, id: ArtifactId) -> bool {
        match self.plan.artifact(id) {
            Artifact::Output(_) => self.identity(id).is_none(),
            other => *other == Artifact::Stdout,
        }
    }

    fn finish_use(&mut self, id: ArtifactId) {
        self.uses_left[id.index()] -= 1;
        if self.uses_left[id.index()] == 0 {
            let _ = match (self.plan.artifact(id), self.staging_folder(id)) {
                (Artifact::Input(_) | Artifact::OutputInPlace(_) | Artifact::Stdin, _) => Ok(()),
                (_, Some(staging_folder)) => fs::remove_dir_all(staging_folder),
                _ => fs::remove_file(self.path(id, Access::Write)),
            };
        }
    }
}

impl Drop for Files<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

fn file_name(artifact: &Artifact) -> Option<&OsStr> {
    match artifact {
        Artifact::Output(path) => path.file_name(),
        Artifact::Temporary { name } | Artifact::Generated { name, .. } => Some(name),
        _ => None,
    }
}

fn check_destination(artifact: &Artifact) -> Result<Option<Destination>> {
    let (Artifact::Output(path) | Artifact::OutputInPlace(path)) = artifact else {
        return Ok(None);
    };
    let destination = Destination::of(path).with_context(|| cannot_write(path))?;
    // A tool can write over an existing file in a folder that allows no new one.
    if matches!(artifact, Artifact::Output(_)) || !path.exists() {
        destination.check_writable(path).with_context(|| cannot_write(path))?;
    }
    Ok(Some(destination))
}

fn spool_stdin(path: &Path) -> Result<()> {
    let mut spool = File::create(path).with_context(|| cannot_create(path))?;
    unless_interrupted(move || {
        io::copy(&mut io::stdin(), &mut spool).map(drop).context("unable to read standard input")
    })
}

fn cannot_create(path: &Path) -> String {
    format!("unable to make temporary file '{}'", path.display())
}
