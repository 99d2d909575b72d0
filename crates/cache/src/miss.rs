//! Why a task has no stored result.

use std::path::PathBuf;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::condition::State;
use crate::key::Key;
use crate::placeholders::readable;
use crate::{Cache, Condition, Digest, Task};

#[derive(Debug)]
pub enum Miss {
    /// An input cannot be hashed.
    Unreadable(PathBuf),
    NoEntry,
    /// The first condition of the latest result that no longer holds.
    Broken(Box<Condition>),
    /// The path started or stopped being the same file as another path in the manifest.
    Alias(PathBuf),
    /// An output contains the name of a private file, and that name is different now.
    Names,
}

/// The latest run of a task with the same label, which `offcc cache explain` compares against.
#[derive(BorshSerialize, BorshDeserialize)]
struct LastRun {
    key: Key,
    uncacheable: Option<String>,
}

impl Cache {
    pub(crate) fn record_last_run(&mut self, task: &Task, uncacheable: Option<&str>) {
        if !task.label.is_empty()
            && !self.config.is_read_only
            && let Ok(key) = self.key(task)
        {
            self.remember(
                self.last_run_name(task),
                &LastRun { key, uncacheable: uncacheable.map(String::from) },
            );
        }
    }

    fn last_run_name(&self, task: &Task) -> Digest {
        self.local_name(Digest::of_parts(["attempt", &task.label]))
    }

    /// Names the file or flag behind `miss`, as a clause.
    pub fn explain(&mut self, task: &Task, miss: &Miss) -> String {
        match miss {
            Miss::Unreadable(path) => format!("'{}' is not a regular file", path.display()),
            Miss::NoEntry => self.compare_with_latest(task),
            Miss::Broken(condition) => self.describe_change(condition),
            Miss::Alias(path) => format!("'{}' became a link or a copy", path.display()),
            Miss::Names => "its output holds the name of a temporary file, which differs".into(),
        }
    }

    fn describe_change(&mut self, condition: &Condition) -> String {
        let path = condition.path();
        let change = match &condition.state {
            State::Link(_) => "leads elsewhere",
            State::Absent => "exists now",
            State::Libraries(..) => "has one of the tool's libraries in another folder",
            _ if self.files.status(path).is_none() => "is gone",
            State::Dated(..) => "has another date or size, which debug information records",
            State::Listing(..) => "holds other files",
            State::Contents(file) if self.digest_of(path) == Some(file.digest) => {
                "was replaced by a copy, and its inode number reaches the code"
            }
            _ => "changed",
        };
        format!("'{}' {change}", path.display())
    }

    fn compare_with_latest(&mut self, task: &Task) -> String {
        let latest = self.recall::<LastRun>(self.last_run_name(task));
        let (Some(LastRun { key: then, uncacheable }), Ok(now)) = (latest, self.key(task)) else {
            return "it has not run in this folder before".into();
        };
        let mut changes = differences("the variable", &then.variables, &now.variables);
        changes.extend(differences("the argument", &then.words, &now.words));
        for (input, path) in now.inputs.iter().zip(&task.inputs) {
            if then.inputs.iter().any(|old| old.0 == input.0 && old.1 != input.1) {
                changes.push(match path.starts_with(&task.private) {
                    true => "the result of an earlier job changed".into(),
                    false => format!("'{}' changed", path.display()),
                });
            }
        }
        changes.dedup();
        match uncacheable {
            Some(reason) if changes.is_empty() => format!("it cannot be cached: {reason}"),
            _ if now == then => "its result was evicted".into(),
            _ if changes.is_empty() => "its arguments are in another order".into(),
            _ => changes.join("; "),
        }
    }
}

fn differences(noun: &str, then: &[Vec<u8>], now: &[Vec<u8>]) -> Vec<String> {
    let (mut gone, mut changes) = (Vec::from_iter(then), Vec::new());
    for word in now {
        if let Some(position) = gone.iter().position(|old| *old == word) {
            gone.remove(position);
        } else {
            changes.push(format!("{noun} '{}' is new", readable(word)));
        }
    }
    changes.extend(gone.iter().map(|word| format!("{noun} '{}' is gone", readable(word))));
    changes
}
