//! A cacheable job with its real paths, and the cache's task for it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use borsh::{BorshDeserialize, BorshSerialize};
use bstr::ByteSlice;
use offcc_cache::{Cache, Observations, Rules, Task, variables_where};
use offcc_job::{CachePolicy, Policy, Strategy, Subject};

use crate::os_strings::{read_all, read_one, read_pairs, write_all, write_one, write_pairs};

/// Huge pages and longer free lists take a tenth off the time of a compiler or `ptxas`. The user's
/// own settings follow these, and so win.
const HEAP_TUNING: &str = "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=4194304:\
    glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=67108864:\
    glibc.malloc.tcache_count=1000";

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct ResolvedJob {
    pub subject: Subject,
    pub policy: Policy,
    pub strategy: Strategy,
    #[borsh(serialize_with = "write_one", deserialize_with = "read_one")]
    pub program: PathBuf,
    #[borsh(serialize_with = "write_all", deserialize_with = "read_all")]
    pub args: Vec<OsString>,
    /// The variables that its command sets, by name.
    #[borsh(serialize_with = "write_pairs", deserialize_with = "read_pairs")]
    pub variables: Vec<(OsString, OsString)>,
    #[borsh(serialize_with = "write_all", deserialize_with = "read_all")]
    pub inputs: Vec<PathBuf>,
    #[borsh(serialize_with = "write_all", deserialize_with = "read_all")]
    pub outputs: Vec<PathBuf>,
    /// The run's private folder, which holds all outputs.
    #[borsh(serialize_with = "write_one", deserialize_with = "read_one")]
    pub private: PathBuf,
}

impl ResolvedJob {
    /// # Panics
    /// If the job always runs. Such a job never reaches the cache or a worker.
    pub fn cache_policy(&self) -> &CachePolicy {
        self.policy.cache.as_ref().expect("only cacheable jobs are resolved")
    }

    /// All that goes into the job's cache key, and how to read the files that it accesses.
    pub fn task(&self) -> Task {
        let policy = self.cache_policy();
        let mut words = vec![self.program.clone().into()];
        words.extend(self.keyed_args().map(OsString::from));
        words.extend(policy.key_extras.iter().map(OsString::from));
        let is_keyed = |name: &OsStr| policy.keyed_variables.contains(name);
        let is_set = |name: &OsStr| self.variables.iter().any(|(set, _)| set == name);
        let mut variables = variables_where(|name| is_keyed(name) && !is_set(name));
        let set = self.variables.iter().filter(|(name, _)| is_keyed(name));
        variables.extend(set.map(|(name, value)| [&**name, value].join("=".as_ref())));
        variables.sort();
        Task {
            label: self.subject.to_string(),
            words,
            inputs: self.inputs.clone(),
            outputs: self.outputs.clone(),
            path_list: policy.depfile_arg.map(|position| self.args[position].clone().into()),
            child_programs: policy.child_programs.clone(),
            rules: Rules {
                probes_for_presence: policy.probes_for_presence,
                probes_for_dates: policy.probes_for_dates,
                uses_inodes: policy.uses_inodes,
                uses_clock: policy.uses_clock,
                may_write_side_files: self.policy.may_write_side_files,
            },
            ..Task::new(self.subject.role.name(), &self.private, variables)
        }
    }

    fn keyed_args(&self) -> impl Iterator<Item = &OsStr> {
        let unkeyed = &self.cache_policy().unkeyed_args;
        let args = self.args.iter().enumerate();
        args.filter(|(position, _)| !unkeyed.contains(position)).map(|(_, arg)| arg.as_os_str())
    }

    /// Whether the checkout's path may have changed the result without showing in it, because the
    /// tool was given that path. Such a result is not shared with other checkouts.
    pub fn may_depend_on_checkout(&self, cache: &Cache, observations: &Observations) -> bool {
        let names_checkout = |base: &PathBuf| {
            let holds = |arg: &OsStr, folder: &PathBuf| {
                arg.as_encoded_bytes().contains_str(folder.as_os_str().as_encoded_bytes())
            };
            // The private folder may lie in the checkout.
            self.keyed_args().any(|arg| holds(arg, base) && !holds(arg, &self.private))
                || observations.data_files().any(|file| file.path().starts_with(base))
        };
        self.cache_policy().depends_on_folder
            || cache.config().base_dir.as_ref().is_some_and(names_checkout)
    }

    /// The program with its heap tuned, and no arguments yet.
    pub fn tuned_program(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.envs(self.variables.iter().cloned());
        if self.policy.is_allocation_heavy {
            let tunables = [HEAP_TUNING.into()].into_iter().chain(env::var_os("GLIBC_TUNABLES"));
            command.env("GLIBC_TUNABLES", Vec::from_iter(tunables).join(":".as_ref()));
        }
        command
    }

    pub(crate) fn tuned_command(&self) -> Command {
        let mut command = self.tuned_program();
        command.args(&self.args);
        command
    }

    /// Exactly as the compiler's own driver would run it.
    pub(crate) fn plain_command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.args).envs(self.variables.iter().cloned());
        command
    }

    /// Takes the folder out of the output that [holds its own path](CachePolicy::self_naming_arg).
    pub(crate) fn remove_folder_from_output(&self) -> io::Result<()> {
        let Some(position) = self.cache_policy().self_naming_arg else { return Ok(()) };
        let path = Path::new(&self.args[position]);
        let [whole, name] = [path.as_os_str(), path.file_name().unwrap_or_default()];
        fs::write(path, fs::read(path)?.replace(whole.as_encoded_bytes(), name.as_encoded_bytes()))
    }
}
