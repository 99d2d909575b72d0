//! The peak memory of earlier jobs, in a fixed-size hash table that all of the user's runs share.
//!
//! It has no lock: a record that is lost or torn costs one estimate.

use std::env;
use std::fs::{DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};

use offcc_job::Job;
use rustix::process::{Resource, getrlimit};

const RECORDS: u64 = 1 << 16;
const RECORD_SIZE: u64 = 16;

pub(super) struct History {
    file: Option<File>,
    working_dir: PathBuf,
}

impl History {
    pub(super) fn open(runtime_folder: Option<&Path>) -> Self {
        let state = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
        // Do not create a home folder that does not exist.
        let home = || env::home_dir().filter(|home| home.is_absolute() && home.is_dir());
        let state = state.or_else(|| Some(home()?.join(".local/state"))).map(|it| it.join("offcc"));
        let file = [state.as_deref(), runtime_folder].into_iter().flatten().find_map(|folder| {
            DirBuilder::new().recursive(true).mode(0o700).create(folder).ok()?;
            super::open_shared(&folder.join("peaks"))
        });
        Self { file, working_dir: env::current_dir().unwrap_or_default() }
    }

    /// The peak of this job, else of the same step of its source for another target.
    pub(super) fn recall(&self, job: &Job) -> Option<u64> {
        self.keys(job).into_iter().find_map(|key| self.read(key))
    }

    pub(super) fn remember(&self, job: &Job, peak: u64) {
        // A write beyond `ulimit -f` would kill this process.
        let fits = getrlimit(Resource::Fsize).current.is_none_or(|it| it >= RECORDS * RECORD_SIZE);
        let Some(file) = self.file.as_ref().filter(|_| fits) else { return };
        for key in self.keys(job) {
            // Lower the estimate slowly: a pass that was cut off used less than a full one.
            let peak = peak.max(self.read(key).map_or(0, |old| old - old / 16));
            let record = [peak, checksum(key, peak)].map(u64::to_le_bytes);
            let _ = file.write_all_at(record.as_flattened(), key % RECORDS * RECORD_SIZE);
        }
    }

    fn read(&self, key: u64) -> Option<u64> {
        let mut record = [[0; 8]; 2];
        let offset = key % RECORDS * RECORD_SIZE;
        self.file.as_ref()?.read_exact_at(record.as_flattened_mut(), offset).ok()?;
        let [peak, stored_checksum] = record.map(u64::from_le_bytes);
        (stored_checksum == checksum(key, peak)).then_some(peak)
    }

    fn keys(&self, job: &Job) -> [u64; 2] {
        // A device link has no source, so its cost, which follows its input size, identifies it.
        let work = job.subject.source.as_ref().ok_or(job.cost.checked_ilog2());
        let kind = hash((&self.working_dir, job.subject.role, work));
        [hash((kind, &job.subject)), kind]
    }
}

fn checksum(key: u64, peak: u64) -> u64 {
    hash((key, peak))
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
