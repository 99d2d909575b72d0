//! The state that a path must have for a stored result to be valid.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};
use foldhash::HashSet;

use crate::files::{FileKind, Stamp, Status};
use crate::placeholders::bytes_of;
use crate::{Cache, Digest, loader};

#[derive(Clone, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub struct Condition {
    /// The path as the tool passed it to the kernel.
    pub(crate) path: Vec<u8>,
    pub(crate) state: State,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub(crate) enum State {
    Absent,
    Folder,
    Present {
        is_executable: bool,
    },
    /// What `readlink` gives.
    Link(Option<Vec<u8>>),
    Listing(Digest, Option<Stamp>),
    Contents(Contents),
    /// The size, and the second of the last modification.
    Dated(u64, u64),
    /// The names of some libraries, and a digest of where the loader's index has them.
    Libraries(Vec<Vec<u8>>, Digest),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub(crate) struct Contents {
    pub(crate) digest: Digest,
    pub(crate) size: u64,
    /// If the file still has this stamp, it need not be hashed.
    pub(crate) stamp: Option<Stamp>,
    /// A program or a shared library.
    pub(crate) is_tool: bool,
    /// The device and inode numbers, if the tool puts them in its output.
    pub(crate) inode: Option<(u64, u64)>,
}

impl State {
    pub(crate) fn dated(file: &Status) -> Self {
        Self::Dated(file.size, file.modified.as_secs())
    }

    pub(crate) fn stamp_mut(&mut self) -> Option<&mut Option<Stamp>> {
        match self {
            Self::Listing(_, stamp) | Self::Contents(Contents { stamp, .. }) => Some(stamp),
            _ => None,
        }
    }
}

impl Condition {
    pub fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.path))
    }

    /// The digest and size of a file that was read as data.
    pub fn data(&self) -> Option<(Digest, u64)> {
        match &self.state {
            State::Contents(file) if !file.is_tool => Some((file.digest, file.size)),
            _ => None,
        }
    }

    pub fn is_tool(&self) -> bool {
        matches!(&self.state, State::Contents(file) if file.is_tool)
    }
}

/// What one or more runs depended on.
#[derive(Clone, Debug, Default)]
pub struct Observations {
    /// In order of first access.
    pub conditions: Vec<Condition>,
    /// Why the result must not be stored.
    pub uncacheable: Option<String>,
}

impl Observations {
    /// A path that was seen in two states keeps both conditions, so the result can never be a hit.
    pub fn add(&mut self, other: &Self) {
        // A file that had only just been written has a stamp in later runs alone.
        let without_stamp = |condition: &Condition| {
            let mut condition = condition.clone();
            condition.state.stamp_mut().map(Option::take);
            condition
        };
        let known: HashSet<_> = self.conditions.iter().map(without_stamp).collect();
        let new = other.conditions.iter().filter(|it| !known.contains(&without_stamp(it)));
        self.conditions.extend(new.cloned());
        self.uncacheable = self.uncacheable.take().or_else(|| other.uncacheable.clone());
    }

    /// The files that were read as data.
    pub fn data_files(&self) -> impl Iterator<Item = &Condition> {
        self.conditions.iter().filter(|condition| condition.data().is_some())
    }
}

impl Cache {
    pub fn holds(&mut self, condition: &Condition) -> bool {
        let now = self.files.status(condition.path());
        self.holds_for(condition, now.as_ref())
    }

    /// Like [`Self::holds`], given the current status of the condition's path.
    pub(crate) fn holds_for(&mut self, condition: &Condition, now: Option<&Status>) -> bool {
        let path = condition.path();
        let (stamp, digest, kind) = match &condition.state {
            State::Link(target) => return self.files.link(path).map(bytes_of) == target.as_deref(),
            State::Dated(..) => return now.is_some_and(|now| State::dated(now) == condition.state),
            State::Libraries(names, digest) => {
                return loader::digest_of_entries(path, names) == *digest;
            }
            State::Listing(digest, stamp) => (stamp, digest, FileKind::Folder),
            State::Contents(file) => (&file.stamp, &file.digest, FileKind::File),
            state => {
                return match now {
                    None => *state == State::Absent,
                    Some(now) if now.kind == FileKind::Folder => *state == State::Folder,
                    Some(now) => *state == State::Present { is_executable: now.is_executable },
                };
            }
        };
        let Some(now) = now.filter(|now| now.kind == kind) else { return false };
        let has_moved = matches!(&condition.state, State::Contents(file)
            if file.inode.is_some_and(|inode| inode != now.inode));
        let is_untouched = stamp.is_some() && *stamp == now.stamp;
        !has_moved && (is_untouched || self.digest_of(path) == Some(*digest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_counts_twice_only_if_its_contents_differ() {
        let read = |text: &str, stamp| {
            let digest = Digest::of(text);
            let file = Contents { digest, size: 1, stamp, is_tool: false, inode: None };
            let condition = Condition { path: b"a.h".into(), state: State::Contents(file) };
            Observations { conditions: vec![condition], uncacheable: None }
        };
        let mut all = read("a", None);
        all.add(&read("a", Some([1; 4])));
        assert_eq!(all.conditions.len(), 1);
        all.add(&read("b", None));
        assert_eq!(all.conditions.len(), 2);
    }
}
