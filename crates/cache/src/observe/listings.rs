//! Lets the listing of a folder stand for the names that it lacks.
//!
//! A compiler looks for each header in each include folder. With thousands of the one and hundreds
//! of the other, a condition for every failed lookup would take gigabytes.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::SystemTime;

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};

use crate::files::Status;

/// Any new file in a folder changes its listing, so ordinary compiles keep a condition for each name.
const MOST_ABSENT_PATHS: usize = 50_000;

#[derive(Default)]
pub(super) struct Listings {
    absent_paths: usize,
    /// The names in each folder, in lower case because some file systems ignore case. `None` if its
    /// listing cannot be used.
    names: HashMap<Vec<u8>, Option<HashSet<Vec<u8>>>>,
}

impl Listings {
    /// Whether the listing of a folder that has been [read](Self::read) shows that `path` is absent.
    pub(super) fn lack(&self, path: &[u8]) -> bool {
        let Some((folder, name)) = path.rsplit_once_str("/") else { return false };
        let Some(Some(names)) = self.names.get(folder) else { return false };
        let is_plain = name.is_ascii() && !name.is_empty() && !name.ends_with(b".");
        is_plain && !names.contains(&name.to_ascii_lowercase())
    }

    /// Counts an absent `path`. Returns its folder if that is now worth a listing.
    pub(super) fn count_absent<'p>(&mut self, path: &'p [u8]) -> Option<&'p Path> {
        self.absent_paths += 1;
        let (folder, _) =
            path.rsplit_once_str("/").filter(|_| self.absent_paths > MOST_ABSENT_PATHS)?;
        if self.names.contains_key(folder) {
            return None;
        }
        self.names.insert(folder.into(), None);
        // A folder that the build writes to would change before the result is used.
        let folder = Path::new(OsStr::from_bytes(folder));
        Status::of(folder)?.had_settled_by(SystemTime::now()).then_some(folder)
    }

    /// The caller has just recorded the listing of `folder` as a condition.
    pub(super) fn read(&mut self, folder: &Path) {
        let names = fs::read_dir(folder).ok().and_then(|entries| {
            let names = entries.map(|entry| Some(entry.ok()?.file_name()));
            names
                .map(|name| Some(name.filter(|it| it.is_ascii())?.as_bytes().to_ascii_lowercase()))
                .collect()
        });
        self.names.insert(folder.as_os_str().as_bytes().into(), names);
    }
}
