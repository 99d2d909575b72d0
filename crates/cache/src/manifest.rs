//! The manifest of an entry, as in ccache: the conditions that must hold for it to be replayed.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use foldhash::{HashMap, HashMapExt};

use crate::condition::State;
use crate::files::{Stamp, Status};
use crate::folder_stamps::{FolderStamps, SeenFolders};
use crate::placeholders::BasePlaceholder;
use crate::{Cache, Condition, Digest, Miss};

/// The passes of one source are looked up together, so a few manifests are enough.
const MAX_VALID_MANIFESTS: usize = 4;

#[derive(BorshSerialize, BorshDeserialize)]
pub(crate) struct Manifest {
    pub(crate) conditions: Vec<Condition>,
    /// The positions of conditions whose paths lead to the same file.
    pub(crate) aliases: Vec<(u32, u32)>,
}

/// A manifest whose conditions hold. It stays serialised, since a hit has no more use for them.
pub(crate) struct ValidManifest {
    /// Its folders' stamps, and then itself.
    stored: Vec<u8>,
    /// Where the stamps end.
    start: usize,
    base: BasePlaceholder,
    /// Whether files outside the checkout were hashed or looked for only because of stale stamps.
    pub(crate) has_old_stamps: bool,
}

impl ValidManifest {
    pub(crate) fn conditions(&self) -> Vec<Condition> {
        let mut conditions = Vec::new();
        self.for_each(|path, state| conditions.push(expanded(&self.base, path, state)));
        conditions
    }

    fn for_each(&self, mut visit: impl FnMut(&[u8], State)) {
        read_conditions(&mut &self.stored[self.start..], |_, path, state| visit(path, state));
    }
}

/// Reads a serialised `Vec<Condition>` without copying its paths.
fn read_conditions(bytes: &mut &[u8], mut visit: impl FnMut(u32, &[u8], State)) -> Option<()> {
    for position in 0..u32::deserialize(bytes).ok()? {
        let length = u32::deserialize(bytes).ok()? as usize;
        let path = bytes.split_off(..length)?;
        visit(position, path, State::deserialize(bytes).ok()?);
    }
    Some(())
}

fn expanded(base: &BasePlaceholder, path: &[u8], state: State) -> Condition {
    let path = if path.starts_with(b"\0") { base.expand(path).into_owned() } else { path.into() };
    Condition { path, state }
}

/// The conditions of one manifest that have to be looked at.
struct Checklist {
    base: BasePlaceholder,
    conditions: Vec<Condition>,
    /// Where each is in the manifest.
    positions: Vec<u32>,
    /// Another checkout stored it, and its prefix map did not apply to a path that ours does.
    is_foreign: bool,
}

impl Checklist {
    fn new(cache: &Cache, capacity: usize) -> Self {
        Self {
            base: BasePlaceholder::new(&cache.config),
            conditions: Vec::with_capacity(capacity),
            positions: Vec::with_capacity(capacity),
            is_foreign: false,
        }
    }

    fn add(&mut self, position: u32, path: &[u8], state: State, is_known_to_hold: bool) {
        self.is_foreign |= self.base.rest_of(path).is_some();
        if !is_known_to_hold {
            self.conditions.push(expanded(&self.base, path, state));
            self.positions.push(position);
        }
    }
}

/// The device passes of one source usually have the same manifest, which is then checked only once.
pub(crate) type ValidManifests = Vec<Arc<ValidManifest>>;

pub(crate) type KnownDigests = HashMap<Stamp, Digest>;

impl Cache {
    /// The file digests in the manifests that were recently found valid, such as a preamble's.
    pub(crate) fn known_digests(&self) -> KnownDigests {
        let mut known = KnownDigests::new();
        for manifest in &self.valid_manifests {
            manifest.for_each(|_, state| {
                if let State::Contents(file) = state {
                    known.extend(file.stamp.map(|stamp| (stamp, file.digest)));
                }
            });
        }
        known
    }

    /// Removes the manifest from the start of `record`, and checks it. `None` if it is malformed.
    pub(crate) fn take_manifest(
        &mut self,
        record: &mut Vec<u8>,
        seen: &mut SeenFolders,
    ) -> Option<Result<Arc<ValidManifest>, Miss>> {
        if let Some(valid) = self.valid_manifests.iter().find(|it| record.starts_with(&it.stored)) {
            record.drain(..valid.stored.len());
            return Some(Ok(valid.clone()));
        }
        let mut rest = &record[..];
        let folders = FolderStamps::read(&mut rest)?.compare(&self.config, self.opened, seen);
        let start = record.len() - rest.len();
        let mut list = Checklist::new(self, folders.unknown_conditions());
        read_conditions(&mut rest, |at, path, state| list.add(at, path, state, folders.imply(at)))?;
        let aliases = Vec::deserialize(&mut rest).ok()?;
        let rest = rest.to_vec();
        let mut stored = std::mem::replace(record, rest);
        stored.truncate(stored.len() - record.len());
        Some(self.check_list(&list, &aliases).map(|has_old_stamps| {
            let has_old_stamps = has_old_stamps || folders.are_worth_renewing();
            let valid = Arc::new(ValidManifest { stored, start, base: list.base, has_old_stamps });
            self.valid_manifests.truncate(MAX_VALID_MANIFESTS - 1);
            self.valid_manifests.insert(0, valid.clone());
            valid
        }))
    }

    pub(crate) fn check_manifest(&mut self, manifest: &Manifest) -> Result<(), Miss> {
        let mut list = Checklist::new(self, manifest.conditions.len());
        for (position, Condition { path, state }) in (0..).zip(&manifest.conditions) {
            list.add(position, path, state.clone(), false);
        }
        self.check_list(&list, &manifest.aliases).map(drop)
    }

    /// Returns whether a file outside the checkout needs a new stamp.
    fn check_list(&mut self, list: &Checklist, then: &[(u32, u32)]) -> Result<bool, Miss> {
        let Checklist { conditions, positions, is_foreign, .. } = list;
        if *is_foreign {
            return Err(Miss::NoEntry);
        }
        let statuses = self.statuses(conditions);
        let both = || conditions.iter().zip(&statuses);
        if let Some((broken, _)) = both().find(|(it, now)| !self.holds_for(it, now.as_ref())) {
            return Err(Miss::Broken(broken.clone().into()));
        }
        let now = aliases(positions.iter().copied().zip(both()));
        let changed =
            now.iter().chain(then).find(|pair| !now.contains(pair) || !then.contains(pair));
        if let Some((_, position)) = changed {
            let condition = positions.binary_search(position).map(|at| &conditions[at]);
            return Err(condition.map_or(Miss::NoEntry, |it| Miss::Alias(it.path().into())));
        }
        Ok(both().any(|(it, now)| self.needs_new_stamp(it, now.as_ref())))
    }

    fn needs_new_stamp(&self, condition: &Condition, now: Option<&Status>) -> bool {
        let stamp = match &condition.state {
            State::Listing(_, stamp) => stamp,
            State::Contents(file) => &file.stamp,
            _ => return false,
        };
        let path = condition.path();
        now.is_some_and(|now| *stamp != now.stamp && now.stamp_settled_by(self.opened).is_some())
            && path.is_absolute()
            && BasePlaceholder::new(&self.config).rest_of(&condition.path).is_none()
    }

    pub(crate) fn manifest_for(&mut self, conditions: Vec<Condition>) -> Manifest {
        let relevant = (0..).zip(&conditions).filter(|(_, it)| may_be_alias(it));
        let (positions, relevant): (Vec<u32>, Vec<&Condition>) = relevant.unzip();
        let statuses = self.statuses(relevant.iter().copied());
        let aliases = aliases(positions.into_iter().zip(relevant.into_iter().zip(&statuses)));
        Manifest { aliases, conditions }
    }

    /// Updates the stamps of files outside the checkout, such as the toolchain's in a new
    /// container. Stamps inside the checkout are left alone, because they differ for each checkout.
    pub(crate) fn renew_stamps(&mut self, manifest: &mut Manifest) {
        for condition in manifest.conditions.iter_mut().filter(|it| it.path.starts_with(b"/")) {
            if condition.state.stamp_mut().is_none() {
                continue;
            }
            let now = self.files.status(condition.path());
            if self.holds_for(condition, now.as_ref())
                && let Some(stamp) = condition.state.stamp_mut()
            {
                *stamp = now.and_then(|now| now.stamp_settled_by(self.opened));
            }
        }
    }

    fn statuses<'c>(
        &mut self,
        conditions: impl IntoIterator<Item = &'c Condition>,
    ) -> Vec<Option<Status>> {
        self.files.statuses_of(&Vec::from_iter(conditions.into_iter().map(Condition::path)))
    }
}

fn may_be_alias(condition: &Condition) -> bool {
    condition.data().is_some() || condition.state == State::Folder
}

/// The pairs of positions whose paths have the same inode, which affects `#pragma once` and include
/// folders.
fn aliases<'c>(
    conditions: impl Iterator<Item = (u32, (&'c Condition, &'c Option<Status>))>,
) -> Vec<(u32, u32)> {
    let mut first_of = HashMap::with_capacity(conditions.size_hint().0);
    let mut pairs = Vec::new();
    for (position, (condition, status)) in conditions {
        if let Some(status) = status.as_ref().filter(|_| may_be_alias(condition)) {
            let first = *first_of.entry(status.inode).or_insert(position);
            if first != position {
                pairs.push((first, position));
            }
        }
    }
    pairs
}
