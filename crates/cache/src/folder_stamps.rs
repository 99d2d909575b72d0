//! Lets the stamp of a folder stand for the conditions on its names.
//!
//! Most conditions say that a name is absent, or what `readlink` gives for it. Neither can change
//! unless the folder does. These stamps are only hints: where one differs, each name is looked for.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::SystemTime;

use borsh::{BorshDeserialize, BorshSerialize};
use bstr::ByteSlice;
use foldhash::HashMap;
use rustix::fs::{
    AtFlags, Mode, OFlags, StatxAttributes, StatxFlags, open, readlinkat, statat, statx,
};
use rustix::io::Errno;

use crate::condition::State;
use crate::files::{Stamp, Status};
use crate::placeholders::BasePlaceholder;
use crate::{CacheConfig, Condition};

/// An entry of an earlier release starts with its number of conditions instead.
const MARK: u32 = u32::MAX;
const NO_FOLDER: u16 = u16::MAX;
/// Looking for fewer names than this takes too little time to rewrite an entry for.
const FEWEST_TO_RENEW: usize = 100;

/// The folders that one search of the cache has seen. The next looks again, as jobs may have run.
pub(crate) type SeenFolders = HashMap<Vec<u8>, Option<Status>>;

#[derive(Default, BorshSerialize, BorshDeserialize)]
pub(crate) struct FolderStamps {
    mark: u32,
    /// Each path is empty or ends in a slash. A folder that had just changed has no stamp.
    folders: Vec<(Vec<u8>, Option<Stamp>)>,
    /// For each condition, the position of the folder that stands for it.
    folder_of: Vec<u16>,
}

/// How [`FolderStamps`] compare with the folders.
pub(crate) struct Comparison {
    states: Vec<FolderState>,
    folder_of: Vec<u16>,
    /// An earlier release stored the entry.
    is_missing: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum FolderState {
    Same,
    /// It is outside the checkout, and has another stamp that can be trusted.
    Renewable,
    Other,
}

impl FolderStamps {
    /// `conditions` are as they are stored, with the placeholder for the checkout.
    pub(crate) fn take(conditions: &[Condition], config: &CacheConfig) -> Self {
        let mut by_folder = Vec::new();
        for (position, Condition { path, state }) in conditions.iter().enumerate() {
            if matches!(state, State::Absent | State::Link(_)) {
                let (folder, name) = split(path);
                by_folder.push((folder, position, name));
            }
        }
        by_folder.sort_unstable();
        let (base, mut folder_of) =
            (BasePlaceholder::new(config), vec![NO_FOLDER; conditions.len()]);
        let mut folders = Folders { base, all: Vec::new(), positions: HashMap::default() };
        for members in by_folder.chunk_by(|a, b| a.0 == b.0) {
            let Some(folder) = folders.look_at(members[0].0) else { continue };
            for &(_, position, name) in members {
                folder_of[position] =
                    folder.standing_for(name, &conditions[position].state).unwrap_or(NO_FOLDER);
            }
        }
        Self { mark: MARK, folders: folders.all, folder_of }
    }

    /// Takes them from the start of an entry. `None` if they are malformed.
    pub(crate) fn read(entry: &mut &[u8]) -> Option<Self> {
        let has_stamps = entry.starts_with(&MARK.to_le_bytes());
        if has_stamps { Self::deserialize(entry).ok() } else { Some(Self::default()) }
    }

    pub(crate) fn outside_checkout(&self) -> impl Iterator<Item = &(Vec<u8>, Option<Stamp>)> {
        self.folders.iter().filter(|(path, _)| path.starts_with(b"/"))
    }

    pub(crate) fn compare(
        self,
        config: &CacheConfig,
        opened: SystemTime,
        seen: &mut SeenFolders,
    ) -> Comparison {
        let base = BasePlaceholder::new(config);
        let state = |(folder, then): (Vec<u8>, Option<Stamp>)| {
            let is_outside = folder.starts_with(b"/");
            let now =
                seen.entry(folder).or_insert_with_key(|it| Status::of(path_of(&base.expand(it))));
            match now {
                Some(now) if then.is_some() && then == now.stamp => FolderState::Same,
                Some(now) if is_outside && now.stamp_settled_by(opened).is_some() => {
                    FolderState::Renewable
                }
                _ => FolderState::Other,
            }
        };
        Comparison {
            states: self.folders.into_iter().map(state).collect(),
            folder_of: self.folder_of,
            is_missing: self.mark != MARK,
        }
    }
}

impl Comparison {
    /// Whether the condition at `position` is sure to hold.
    pub(crate) fn imply(&self, position: u32) -> bool {
        let folder = self.folder_of.get(position as usize);
        folder.and_then(|&it| self.states.get(usize::from(it))) == Some(&FolderState::Same)
    }

    /// How many conditions are not implied.
    pub(crate) fn unknown_conditions(&self) -> usize {
        self.folder_of.len() - self.count(FolderState::Same)
    }

    /// Only if most are stale, since a build's own folder has another stamp each time.
    pub(crate) fn are_worth_renewing(&self) -> bool {
        self.is_missing
            || self.count(FolderState::Renewable)
                > self.count(FolderState::Same).max(FEWEST_TO_RENEW)
    }

    fn count(&self, state: FolderState) -> usize {
        self.folder_of
            .iter()
            .filter(|&&it| self.states.get(usize::from(it)) == Some(&state))
            .count()
    }
}

struct Folders {
    base: BasePlaceholder,
    all: Vec<(Vec<u8>, Option<Stamp>)>,
    positions: HashMap<(Vec<u8>, Option<Stamp>), u16>,
}

/// Each has a position in [`Folders::all`].
enum Folder {
    /// Its stamp was taken from this descriptor, before any name was looked for there.
    Open(OwnedFd, u16),
    /// The position is that of the nearest ancestor that exists.
    Absent(u16),
}

impl Folders {
    /// `None` if no stamp can stand for the names in `folder`.
    fn look_at(&mut self, folder: &[u8]) -> Option<Folder> {
        let expanded = self.base.expand(folder);
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        match open(path_of(&expanded), flags, Mode::empty()) {
            Ok(opened) => {
                // Names appear in an encrypted folder when its key is added, and no stamp shows that.
                let flags = statx(&opened, "", AtFlags::EMPTY_PATH, StatxFlags::empty());
                flags.ok().filter(|it| !it.stx_attributes.contains(StatxAttributes::ENCRYPTED))?;
                let status = Status::of_local(path_of(&expanded), &opened)?;
                let entry = (folder.to_vec(), status.stamp.map(|_| status.settled_stamp())?);
                let next = u16::try_from(self.all.len()).ok().filter(|it| *it != NO_FOLDER)?;
                let position = *self.positions.entry(entry.clone()).or_insert(next);
                self.all.extend((position == next).then_some(entry));
                Some(Folder::Open(opened, position))
            }
            Err(Errno::NOENT) => {
                let (parent, name) = split(folder.strip_suffix(b"/")?);
                self.look_at(parent)?.standing_for(name, &State::Absent).map(Folder::Absent)
            }
            Err(_) => None,
        }
    }
}

impl Folder {
    /// The folder whose stamp implies that `name` has this `state`.
    fn standing_for(&self, name: &[u8], state: &State) -> Option<u16> {
        let (folder, position) = match self {
            Self::Open(folder, position) => (folder, *position),
            Self::Absent(position) => {
                return matches!(state, State::Absent | State::Link(None)).then_some(*position);
            }
        };
        // These are not entries of the folder. A zero is part of a placeholder.
        if matches!(name, b"" | b"." | b"..") || name.contains(&0) {
            return None;
        }
        let holds = match state {
            // A dangling link is absent too, but its target may appear in another folder.
            State::Absent => {
                statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).err() == Some(Errno::NOENT)
            }
            State::Link(target) => match readlinkat(folder, name, Vec::new()) {
                Ok(now) => target.as_deref() == Some(now.as_bytes()),
                Err(error) => target.is_none() && matches!(error, Errno::INVAL | Errno::NOENT),
            },
            _ => false,
        };
        holds.then_some(position)
    }
}

/// The folder with its slash, and the name.
fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(path.rfind_byte(b'/').map_or(0, |slash| slash + 1))
}

fn path_of(folder: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(if folder.is_empty() { b"." } else { folder }))
}
