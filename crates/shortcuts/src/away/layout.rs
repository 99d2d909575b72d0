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
use offcc_cluster::{Cluster, Errand, blob_of};
use offcc_remote::Outcome;

use crate::Order;
use crate::order::starts_with_any;

/// The folder for all that is ours on the worker.
pub(super) const FOLDER: &str = ".job";

/// Other variables stay here, since any might be a secret.
const SENT_VARIABLES: [&str; 1] = ["SOURCE_DATE_EPOCH"];
/// Starts of the names of variables that change what a tool does, and so keep its job here.
const BINDING_VARIABLES: [&str; 8] =
    ["AMD_SPLIT", "LD_AUDIT", "LD_PRELOAD", "LLD_", "LLVM_OVERRIDE", "NVLINK", "NVVM", "PTX"];

pub(super) struct Layout<'a> {
    order: &'a Order,
    places: HashMap<&'a Path, String>,
}

impl<'a> Layout<'a> {
    /// `None` if a name is not UTF-8, which the protocol asks for, or a variable keeps the job here.
    pub(super) fn of(order: &'a Order) -> Option<Self> {
        if env::vars_os().any(|(name, _)| starts_with_any(&name, &BINDING_VARIABLES))
            || order.args.iter().any(|arg| arg.to_str().is_none())
        {
            return None;
        }
        let files = order.inputs.iter().chain(&order.outputs);
        let files = files.filter(|path| path.starts_with(&order.private)).enumerate();
        // Some tools record a file's own name.
        let place = |(number, path): (usize, &'a PathBuf)| {
            Some((&**path, format!("{FOLDER}/{number}/{}", path.file_name()?.to_str()?)))
        };
        Some(Self { order, places: files.map(place).collect::<Option<_>>()? })
    }

    pub(super) fn place(&self, private_file: &Path) -> &str {
        &self.places[private_file]
    }

    /// A run with `args`, the private inputs and the outputs.
    pub(super) fn errand(&self, cache: &mut Cache, args: &[OsString]) -> Option<Errand> {
        let mut errand = Errand::default();
        for path in &self.order.inputs {
            if let Some(place) = self.places.get(&**path) {
                let digest = cache.digest_of(path)?;
                errand.inputs.insert(place.clone(), blob_of(cache, path, digest)?);
            }
        }
        let variable = |name: &str| Some((name.into(), env::var(name).ok()?));
        errand.variables.extend(SENT_VARIABLES.into_iter().filter_map(variable));
        errand.outputs.extend(self.order.outputs.iter().map(|path| self.place(path).into()));
        errand.args = args.iter().map(|arg| self.word(arg.to_str()?)).collect::<Option<_>>()?;
        Some(errand)
    }

    /// `None` if it names a private file that is not the job's.
    fn word(&self, arg: &str) -> Option<String> {
        let Some(start) = arg.as_bytes().find(self.order.private.as_os_str().as_encoded_bytes())
        else {
            return Some(arg.into());
        };
        let (flag, path) = arg.split_at_checked(start)?;
        Some(format!("{flag}{}", self.places.get(Path::new(path))?))
    }

    /// Writes all of the job's outputs, or none.
    pub(super) fn deliver(&self, cluster: &Cluster, outcome: &Outcome) -> Option<Output> {
        for path in &self.order.outputs {
            let file = outcome.outputs.get(self.place(path));
            if file.is_none() {
                cluster.refuse("the server's result lacks an output".into());
            }
            if file.is_none_or(|file| write(path, file).is_err()) {
                self.order.outputs.iter().for_each(|path| drop(fs::remove_file(path)));
                return None;
            }
        }
        let [stdout, stderr] = [&outcome.stdout, &outcome.stderr].map(|it| self.restore_paths(it));
        Some(Output { status: ExitStatus::default(), stdout, stderr })
    }

    fn restore_paths(&self, printed: &[u8]) -> Vec<u8> {
        self.places.iter().fold(printed.to_vec(), |text, (path, place)| {
            text.replace(place, path.as_os_str().as_encoded_bytes())
        })
    }
}

/// Not every server tells the tool's own time.
pub(super) fn time_taken(outcome: &Outcome) -> Duration {
    if outcome.run_time.is_zero() { outcome.wait_time } else { outcome.run_time }
}

fn write(path: &Path, file: &offcc_remote::Output) -> io::Result<()> {
    let mode = if file.is_executable { 0o777 } else { 0o666 };
    let mut options = File::options();
    options.write(true).create(true).truncate(true).mode(mode).open(path)?.write_all(&file.contents)
}
