//! Gives a job's private files the same relative paths in every run, so equal jobs are equal actions.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Output};
use std::time::Duration;
use std::{env, io};

use bstr::ByteSlice;
use offcc_cache::Cache;
use offcc_cluster::{Cluster, RemoteAction, blob_of};
use offcc_job::RemotePolicy;
use offcc_remote::Outcome;

use crate::ResolvedJob;

/// The folder for all that is ours on the remote worker.
pub const REMOTE_FOLDER: &str = ".job";

pub struct RemoteLayout<'a> {
    job: &'a ResolvedJob,
    policy: &'a RemotePolicy,
    /// The remote path of each private file.
    places: HashMap<&'a Path, String>,
}

impl<'a> RemoteLayout<'a> {
    /// `None` if a name is not UTF-8, which the protocol asks for, or the policy keeps the job here.
    pub fn of(job: &'a ResolvedJob) -> Option<Self> {
        let policy = job.policy.remote.as_ref()?;
        if env::vars_os().any(|(name, _)| policy.local_only_variables.contains(&name))
            || job.args.iter().any(|arg| arg.to_str().is_none())
        {
            return None;
        }
        let files = job.inputs.iter().chain(&job.outputs);
        let files = files.filter(|path| path.starts_with(&job.private)).enumerate();
        // Some tools record a file's own name.
        let place = |(number, path): (usize, &'a PathBuf)| {
            Some((&**path, format!("{REMOTE_FOLDER}/{number}/{}", path.file_name()?.to_str()?)))
        };
        Some(Self { job, policy, places: files.map(place).collect::<Option<_>>()? })
    }

    pub fn place(&self, private_file: &Path) -> &str {
        &self.places[private_file]
    }

    /// An action with `args`, and with the job's private inputs and its outputs.
    pub fn action(&self, cache: &mut Cache, args: &[OsString]) -> Option<RemoteAction> {
        let mut action = RemoteAction::default();
        for path in &self.job.inputs {
            if let Some(place) = self.places.get(&**path) {
                let digest = cache.digest_of(path)?;
                action.inputs.insert(place.clone(), blob_of(cache, path, digest)?);
            }
        }
        for (name, value) in env::vars_os() {
            if self.policy.sent_variables.contains(&name) {
                action.variables.insert(name.into_string().ok()?, value.into_string().ok()?);
            }
        }
        action.outputs.extend(self.job.outputs.iter().map(|path| self.place(path).into()));
        action.args = self.words(args)?;
        Some(action)
    }

    /// `args` with the remote paths of private files.
    pub fn words(&self, args: &[OsString]) -> Option<Vec<String>> {
        args.iter().map(|arg| self.word(arg.to_str()?)).collect()
    }

    /// `None` if it names a private file that is not the job's.
    fn word(&self, arg: &str) -> Option<String> {
        let Some(start) = arg.as_bytes().find(self.job.private.as_os_str().as_encoded_bytes())
        else {
            return Some(arg.into());
        };
        let (flag, path) = arg.split_at_checked(start)?;
        Some(format!("{flag}{}", self.places.get(Path::new(path))?))
    }

    /// Writes all of the job's outputs, or none.
    pub fn deliver(&self, cluster: &Cluster, outcome: &Outcome) -> Option<Output> {
        for path in &self.job.outputs {
            let file = outcome.outputs.get(self.place(path));
            if file.is_none() {
                cluster.reject_result("the server's result lacks an output".into());
            }
            if file.is_none_or(|file| self.write(path, file).is_err()) {
                self.job.outputs.iter().for_each(|path| drop(fs::remove_file(path)));
                return None;
            }
        }
        let [stdout, stderr] = [&outcome.stdout, &outcome.stderr].map(|it| self.restore_paths(it));
        Some(Output { status: ExitStatus::default(), stdout, stderr })
    }

    fn write(&self, path: &Path, file: &offcc_remote::Output) -> io::Result<()> {
        let self_naming = self.job.cache_policy().self_naming_arg.map(|at| &self.job.args[at]);
        let restored =
            (self_naming.is_some_and(|it| it == path)).then(|| self.restore_paths(&file.contents));
        let mode = if file.is_executable { 0o777 } else { 0o666 };
        let mut options = File::options();
        let mut copy = options.write(true).create(true).truncate(true).mode(mode).open(path)?;
        copy.write_all(restored.as_ref().unwrap_or(&file.contents))
    }

    fn restore_paths(&self, printed: &[u8]) -> Vec<u8> {
        self.places.iter().fold(printed.to_vec(), |text, (path, place)| {
            text.replace(place, path.as_os_str().as_encoded_bytes())
        })
    }
}

/// Not every server tells the tool's own time.
pub fn time_taken(outcome: &Outcome) -> Duration {
    if outcome.run_time.is_zero() { outcome.wait_time } else { outcome.run_time }
}
