//! The peak memory of earlier jobs, in a fixed-size hash table that all of the user's runs share.
//!
//! It has no lock: a record that is lost or torn costs one estimate.

use std::env;
use std::fs::{DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::PathBuf;

use offcc_job::{Job, Subject};
use offcc_locks::{ensure_private, runtime_folders};
use rustix::process::{Resource, getrlimit};

const RECORDS: u64 = 1 << 16;
const RECORD_SIZE: u64 = 16;

pub(super) struct History {
    file: Option<File>,
    working_dir: PathBuf,
}

impl History {
    pub(super) fn open() -> Self {
        let state = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
        // Do not create a home folder that does not exist.
        let home = || env::home_dir().filter(|home| home.is_absolute() && home.is_dir());
        let state = state.or_else(|| Some(home()?.join(".local/state"))).map(|it| it.join("offcc"));
        let runtime = runtime_folders().filter(|folder| ensure_private(folder).is_ok());
        let file = state.into_iter().chain(runtime).find_map(|folder| {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok()?;
            let mut options = File::options();
            options
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .open(folder.join("peaks"))
                .ok()
        });
        Self { file, working_dir: env::current_dir().unwrap_or_default() }
    }

    /// The peak of this job, else of the same step of its source for another target, else of the
    /// largest such job of late in this folder. The less certain, the more is added.
    pub(super) fn estimate(&self, subject: &Subject, cost: u64, guess: u64) -> u64 {
        let [own, of_source, of_folder] = self.keys(subject, cost).map(|key| self.read(key));
        let of_folder = of_folder.map(|peak| (peak + peak / 4).max(guess / 8));
        own.or(of_source).map(|peak| peak + peak / 8).or(of_folder).unwrap_or(guess).max(1)
    }

    /// The peak of a job that has not ended well is only a lower bound, so it can only raise a record.
    pub(super) fn remember(&self, job: &Job, peak: u64, is_final: bool) {
        // A write beyond `ulimit -f` would kill this process.
        let fits = getrlimit(Resource::Fsize).current.is_none_or(|it| it >= RECORDS * RECORD_SIZE);
        let Some(file) = self.file.as_ref().filter(|_| fits) else { return };
        let guess = job.policy.memory_guess.unwrap_or(0);
        for key in self.keys(&job.subject, job.cost) {
            let old = self.read(key);
            if !is_final && peak <= old.unwrap_or(guess) {
                continue;
            }
            // Lower the estimate slowly: a pass that was cut off used less than a full one.
            let peak = peak.max(old.map_or(0, |old| old - old / 16));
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

    fn keys(&self, subject: &Subject, cost: u64) -> [u64; 3] {
        // A device link has no source, so its cost, which follows its input size, identifies it.
        let work = subject.source.as_ref().ok_or(cost.checked_ilog2());
        let kind = hash((&self.working_dir, subject.role, work));
        [hash((kind, subject)), kind, hash((&self.working_dir, subject.role, &subject.step))]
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
