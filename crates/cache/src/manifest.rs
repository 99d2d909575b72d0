//! The manifest of an entry, as in ccache: the conditions that must hold for it to be replayed.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use foldhash::{HashMap, HashMapExt};

use crate::condition::State;
use crate::files::{Stamp, Status};
use crate::placeholders::BasePlaceholder;
use crate::{Cache, Condition, Digest, Miss};

/// The passes of one source are looked up together, so a few manifests are enough.
const MAX_VALID_MANIFESTS: usize = 4;

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub(crate) struct Manifest {
    pub(crate) conditions: Vec<Condition>,
    /// The positions of conditions whose paths lead to the same file.
    pub(crate) aliases: Vec<(u32, u32)>,
    /// Whether a file outside the checkout had to be hashed only because its stored stamp is stale.
    #[borsh(skip)]
    pub(crate) has_old_stamps: bool,
}

impl Manifest {
    /// Like the derived `deserialize`, but allocates the long list of conditions only once.
    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let count = u32::deserialize(bytes).ok()? as usize;
        let mut conditions = Vec::with_capacity(count.min(bytes.len()));
        for _ in 0..count {
            conditions.push(Condition::deserialize(bytes).ok()?);
        }
        Some(Self { conditions, aliases: Vec::deserialize(bytes).ok()?, has_old_stamps: false })
    }
}

/// Manifests that this process found valid, each with its serialised form. The device passes of one
/// source usually have the same manifest, which is then checked only once.
pub(crate) type ValidManifests = Vec<(Vec<u8>, Arc<Manifest>)>;

pub(crate) type KnownDigests = HashMap<Stamp, Digest>;

impl Cache {
    /// The file digests in the manifests that were recently found valid, such as a preamble's.
    pub(crate) fn known_digests(&self) -> KnownDigests {
        let conditions = self.valid_manifests.iter().flat_map(|(_, manifest)| &manifest.conditions);
        let stamped = conditions.filter_map(|condition| match &condition.state {
            State::Contents(file) => Some((file.stamp?, file.digest)),
            _ => None,
        });
        stamped.collect()
    }

    /// Removes the manifest from the start of `record`, and checks it. `None` if it is malformed.
    pub(crate) fn take_manifest(
        &mut self,
        record: &mut Vec<u8>,
    ) -> Option<Result<Arc<Manifest>, Miss>> {
        if let Some((stored, manifest)) =
            self.valid_manifests.iter().find(|it| record.starts_with(&it.0))
        {
            record.drain(..stored.len());
            return Some(Ok(manifest.clone()));
        }
        let mut rest = &record[..];
        let mut manifest = Manifest::read(&mut rest)?;
        let rest = rest.to_vec();
        let mut stored = std::mem::replace(record, rest);
        stored.truncate(stored.len() - record.len());
        if let Err(miss) = self.check_manifest(&mut manifest) {
            return Some(Err(miss));
        }
        let manifest = Arc::new(manifest);
        self.valid_manifests.truncate(MAX_VALID_MANIFESTS - 1);
        self.valid_manifests.insert(0, (stored, manifest.clone()));
        Some(Ok(manifest))
    }

    /// Expands the base folder's placeholder in `manifest`, and checks each condition.
    pub(crate) fn check_manifest(&mut self, manifest: &mut Manifest) -> Result<(), Miss> {
        let base = BasePlaceholder::new(&self.config);
        // Another checkout stored this, and its prefix map did not apply to a path that ours does.
        if manifest.conditions.iter().any(|it| base.rest_of(&it.path).is_some()) {
            return Err(Miss::NoEntry);
        }
        for condition in manifest.conditions.iter_mut().filter(|it| it.path.starts_with(b"\0")) {
            condition.path = base.expand(&condition.path).into_owned();
        }
        let statuses = self.statuses(&manifest.conditions);
        let mut both = manifest.conditions.iter().zip(&statuses);
        manifest.has_old_stamps = both.any(|(it, now)| self.needs_new_stamp(it, now.as_ref()));
        let conditions = &manifest.conditions;
        let mut both = conditions.iter().zip(&statuses);
        if let Some((broken, _)) = both.find(|(it, now)| !self.holds_for(it, now.as_ref())) {
            return Err(Miss::Broken(broken.clone().into()));
        }
        let (now, then) = (aliases(conditions, &statuses), &manifest.aliases);
        let changed =
            now.iter().chain(then).find(|pair| !now.contains(pair) || !then.contains(pair));
        changed.map_or(Ok(()), |(_, at)| Err(Miss::Alias(conditions[*at as usize].path().into())))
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
        let aliases = aliases(&conditions, &self.statuses(&conditions));
        Manifest { aliases, conditions, has_old_stamps: false }
    }

    /// Updates the stamps of files outside the checkout, such as the toolchain's in a new
    /// container. Stamps inside the checkout are left alone, because they differ for each checkout.
    pub(crate) fn renew_stamps(&mut self, manifest: &mut Manifest) {
        for condition in manifest.conditions.iter_mut().filter(|it| it.path.starts_with(b"/")) {
            let now = self.files.status(condition.path());
            if self.holds_for(condition, now.as_ref())
                && let Some(stamp) = condition.state.stamp_mut()
            {
                *stamp = now.and_then(|now| now.stamp_settled_by(self.opened));
            }
        }
    }

    fn statuses(&mut self, conditions: &[Condition]) -> Vec<Option<Status>> {
        self.files.statuses_of(&Vec::from_iter(conditions.iter().map(Condition::path)))
    }
}

/// The pairs of paths with the same inode, which affects `#pragma once` and include folders.
fn aliases(conditions: &[Condition], statuses: &[Option<Status>]) -> Vec<(u32, u32)> {
    let mut first_of = HashMap::with_capacity(conditions.len() / 2);
    let mut pairs = Vec::new();
    for (number, (condition, status)) in (0..).zip(conditions.iter().zip(statuses)) {
        if (condition.data().is_some() || condition.state == State::Folder)
            && let Some(status) = status
        {
            let first = *first_of.entry(status.inode).or_insert(number);
            if first != number {
                pairs.push((first, number));
            }
        }
    }
    pairs
}
