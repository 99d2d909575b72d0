//! All that must hold for a stored result to be replayed.

use std::path::Path;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use foldhash::{HashMap, HashMapExt};

use crate::condition::State;
use crate::files::{Stamp, Status};
use crate::marks::Base;
use crate::{Cache, Condition, Digest, Miss};

/// Passes come in turn, so older grounds are another source's.
const MOST_REMEMBERED: usize = 4;

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub(crate) struct Grounds {
    pub(crate) conditions: Vec<Condition>,
    /// The positions of conditions whose paths lead to the same file.
    pub(crate) aliases: Vec<(u32, u32)>,
    /// Whether a check had to hash a file outside the checkout that a new stamp would spare.
    #[borsh(skip)]
    pub(crate) has_old_stamps: bool,
}

impl Grounds {
    /// As `deserialize` does, which would move the list each time that it doubles.
    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let count = u32::deserialize(bytes).ok()? as usize;
        let mut conditions = Vec::with_capacity(count.min(bytes.len()));
        for _ in 0..count {
            conditions.push(Condition::deserialize(bytes).ok()?);
        }
        Some(Self { conditions, aliases: Vec::deserialize(bytes).ok()?, has_old_stamps: false })
    }
}

/// Grounds that held, with their stored form. A source's device passes mostly have the same ones.
pub(crate) type Held = Vec<(Vec<u8>, Arc<Grounds>)>;

pub(crate) type Known = HashMap<Stamp, Digest>;

impl Cache {
    /// The digests in the grounds that held lately, such as those of a pass's preamble.
    pub(crate) fn known_digests(&self) -> Known {
        let conditions = self.files.held.iter().flat_map(|(_, grounds)| &grounds.conditions);
        let stamped = conditions.filter_map(|condition| match &condition.state {
            State::Contents(file) => Some((file.stamp?, file.digest)),
            _ => None,
        });
        stamped.collect()
    }

    /// Takes the grounds off the start of `record`, and checks them. `None` if there are none.
    pub(crate) fn take_grounds(
        &mut self,
        record: &mut Vec<u8>,
    ) -> Option<Result<Arc<Grounds>, Miss>> {
        if let Some((stored, grounds)) = self.files.held.iter().find(|it| record.starts_with(&it.0))
        {
            record.drain(..stored.len());
            return Some(Ok(grounds.clone()));
        }
        let mut rest = &record[..];
        let mut grounds = Grounds::read(&mut rest)?;
        let rest = rest.to_vec();
        let mut stored = std::mem::replace(record, rest);
        stored.truncate(stored.len() - record.len());
        Some(self.check_grounds(&mut grounds).map(|()| {
            let grounds = Arc::new(grounds);
            self.files.held.truncate(MOST_REMEMBERED - 1);
            self.files.held.insert(0, (stored, grounds.clone()));
            grounds
        }))
    }

    /// Fills in the checkout's path as well.
    pub(crate) fn check_grounds(&mut self, grounds: &mut Grounds) -> Result<(), Miss> {
        let base = Base::new(&self.config);
        for condition in grounds.conditions.iter_mut().filter(|it| it.path.starts_with(b"\0")) {
            condition.path = base.fill(&condition.path).into_owned();
        }
        let statuses = self.statuses(&grounds.conditions);
        let is_outside = |path: &Path| {
            path.is_absolute() && !self.config.base_dir.iter().any(|it| path.starts_with(it))
        };
        grounds.has_old_stamps = grounds.conditions.iter_mut().zip(&statuses).any(|(it, now)| {
            let differs = |(old, now): (&mut Option<Stamp>, &Status)| {
                *old != now.stamp && now.stamp_settled_by(self.opened).is_some()
            };
            it.state.stamp_mut().zip(now.as_ref()).is_some_and(differs) && is_outside(it.path())
        });
        let conditions = &grounds.conditions;
        let mut both = conditions.iter().zip(&statuses);
        if let Some((broken, _)) = both.find(|(it, now)| !self.holds_for(it, now.as_ref())) {
            return Err(Miss::Broken(broken.clone().into()));
        }
        let (now, then) = (aliases(conditions, &statuses), &grounds.aliases);
        let changed =
            now.iter().chain(then).find(|pair| !now.contains(pair) || !then.contains(pair));
        changed.map_or(Ok(()), |(_, at)| Err(Miss::Alias(conditions[*at as usize].path().into())))
    }

    pub(crate) fn grounds_for(&mut self, conditions: Vec<Condition>) -> Grounds {
        let aliases = aliases(&conditions, &self.statuses(&conditions));
        Grounds { aliases, conditions, has_old_stamps: false }
    }

    /// Gives stored `grounds` the present stamps of the files outside the checkout, such as the
    /// toolchain's in a new container. Those within would change with each checkout that hits.
    pub(crate) fn renew_stamps(&mut self, grounds: &mut Grounds) {
        for condition in grounds.conditions.iter_mut().filter(|it| it.path.starts_with(b"/")) {
            let now = self.files.status(condition.path());
            if self.holds_for(condition, now.as_ref())
                && let Some(stamp) = condition.state.stamp_mut()
            {
                *stamp = now.and_then(|now| now.stamp_settled_by(self.opened));
            }
        }
    }

    fn statuses(&mut self, conditions: &[Condition]) -> Vec<Option<Status>> {
        self.files.survey(&Vec::from_iter(conditions.iter().map(Condition::path)))
    }
}

/// Which of the paths lead to the same file. `#pragma once` and search paths go by that.
fn aliases(conditions: &[Condition], statuses: &[Option<Status>]) -> Vec<(u32, u32)> {
    let mut first_of = HashMap::with_capacity(conditions.len() / 2);
    let mut pairs = Vec::new();
    for (number, (condition, status)) in (0..).zip(conditions.iter().zip(statuses)) {
        if (condition.data().is_some() || condition.state == State::Folder)
            && let Some(status) = status
        {
            let first = *first_of.entry(status.inode).or_insert(number);
            pairs.extend((first != number).then_some((first, number)));
        }
    }
    pairs
}
