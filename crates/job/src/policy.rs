//! How the cache, the scheduler and a cluster must treat a job. Its front end decides.

use std::ffi::OsStr;

use borsh::{BorshDeserialize, BorshSerialize};

/// The default is that of a job that always runs here, and takes no memory worth counting.
#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Policy {
    /// `None` if the job always runs.
    pub cache: Option<CachePolicy>,
    /// `None` if its result is not worth a round trip to a server.
    pub remote: Option<RemotePolicy>,
    /// The bytes to reserve for it, until an earlier run's peak is known.
    pub memory_guess: Option<u64>,
    /// It may write a file that the plan does not track, such as coverage notes. Such jobs run one
    /// at a time in plan order, and are never stopped and started again.
    pub may_write_side_files: bool,
    /// It allocates so much that tuning `malloc` makes it faster.
    pub is_allocation_heavy: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct CachePolicy {
    /// The environment variables whose values are part of the key.
    pub keyed_variables: Variables,
    /// Further text for the key.
    pub key_extras: Vec<String>,
    /// The positions of the arguments that cannot change the result, and are left out of the key.
    pub unkeyed_args: Vec<usize>,
    /// The position of the argument that names the job's depfile.
    pub depfile_arg: Option<usize>,
    /// The position of the argument that names an output which holds its own path. It is stored
    /// with the file's name alone, so that it is the same in every run.
    pub self_naming_arg: Option<usize>,
    /// How the paths end of the programs that it may start. `keyed_variables` must cover them too.
    pub child_programs: Vec<String>,
    /// Why its result must not be stored, as a clause.
    pub uncacheable: Option<String>,
    /// Its result holds only for this working folder and checkout.
    pub depends_on_folder: bool,
    /// A file that it probes and does not open counts only by its presence.
    pub probes_for_presence: bool,
    /// The size and date of a file that it probes reach its outputs.
    pub probes_for_dates: bool,
    /// The device and inode numbers of the files that it reads reach its outputs.
    pub uses_inodes: bool,
    /// If it asks for the local time, that reaches its outputs.
    pub uses_clock: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct RemotePolicy {
    /// The variables that a remote run gets. Others are never sent, since any might be a secret.
    pub sent_variables: Variables,
    /// If one of these is set, the job runs here.
    pub local_only_variables: Variables,
}

/// A set of names of environment variables.
#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Variables {
    pub names: Vec<String>,
    pub prefixes: Vec<String>,
    /// A name that ends with one of these is not in the set.
    pub excluded_suffixes: Vec<String>,
}

impl Variables {
    pub fn contains(&self, name: &OsStr) -> bool {
        let name = name.as_encoded_bytes();
        let is_listed = self.names.iter().any(|it| name == it.as_bytes())
            || self.prefixes.iter().any(|it| name.starts_with(it.as_bytes()));
        is_listed && !self.excluded_suffixes.iter().any(|it| name.ends_with(it.as_bytes()))
    }
}
