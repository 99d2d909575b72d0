//! Takes over the folder of an older format.
//!
//! Any result in `v1` may be wrong, and none says how it was made. So they are all removed, unread,
//! and only the counts are kept. This happens again whenever an older release has stored more.

use std::fs;
use std::path::PathBuf;

use crate::store::TAG;
use crate::{Cache, Digest, Stats, tally};

const OLD_FORMAT: &str = "v1";

impl Cache {
    /// `None` if there is none. A folder of that name that is no cache is the user's own.
    pub(crate) fn old_folder(&self) -> Option<PathBuf> {
        let folder = Some(self.settings.folder.join(OLD_FORMAT)).filter(|it| it.is_dir())?;
        let is_tagged = fs::read(folder.join("CACHEDIR.TAG")).is_ok_and(|it| it == TAG.as_bytes());
        (is_tagged || Stats::read(&folder).is_some()).then_some(folder)
    }

    /// One process does this, and the others do not wait for it.
    pub(crate) fn migrate(&mut self) -> Option<()> {
        let folder = self.old_folder()?;
        let _lock = self.try_lock(Digest::of("migration"))?;
        self.counted.add(Stats::take(&folder).unwrap_or_default());
        self.save_counts(0);
        tally::take(&folder).and_then(|tallies| self.add_tallies(tallies));
        // The files that mark it as a cache go last, so that another process ends what one that
        // was killed has begun.
        for shard in 0..=u8::MAX {
            let _ = fs::remove_dir_all(folder.join(format!("{shard:02x}")));
        }
        let is_empty = fs::read_dir(&folder).ok()?.flatten().all(|it| !it.path().is_dir());
        is_empty.then(|| fs::remove_dir_all(&folder).ok())?
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::process::{Command, Output};
    use std::time::Duration;

    use super::*;
    use crate::{Evidence, Settings, Task};

    /// Written by offcc 0.1.0. It holds a result of the task below, which has no conditions.
    const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/v1");
    /// The name under which that release shares the result.
    const RELEASED_PARCEL: &str =
        "8a84f48828d1ff4fd4a9e4b156d055ef1d77c94cf6617b3b70d758dd1376f700";

    #[test]
    fn a_released_result_is_not_found_here_or_asked_of_a_server() {
        let root = tempfile::tempdir().unwrap();
        let copy = Command::new("cp").arg("-r").arg(RELEASED).arg(root.path()).status();
        assert!(copy.unwrap().success());
        let open = || Cache::new(Settings::for_test(root.path(), Path::new("/project")));
        let private = root.path().join("private");
        let (words, outputs) = (vec!["tool".into()], vec![private.join("out")]);
        let task = Task { kind: "device pass", words, private, outputs, ..Task::default() };

        let mut cache = open();
        assert!(cache.find(&task).is_err());
        let names = cache.parcel_names(&task).unwrap().map(|name| name.to_string());
        assert!(!names.contains(&RELEASED_PARCEL.into()));
        let output = Output { status: Default::default(), stdout: vec![], stderr: vec![] };
        cache.keep(&task, &output, &Evidence::default(), Duration::ZERO, false);
        drop(cache);
        assert!(open().find(&task).is_ok() && !root.path().join("v1").exists());
        assert_eq!(open().tallies()["ptxas"]["fetched"], 3);
    }
}
