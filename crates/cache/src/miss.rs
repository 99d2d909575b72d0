//! Why a task has no stored result.

use std::path::PathBuf;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::condition::State;
use crate::key::Key;
use crate::marks::readable;
use crate::{Cache, Condition, Digest, Task};

#[derive(Debug)]
pub enum Miss {
    Unreadable(PathBuf),
    NoEntry,
    /// The first condition of the latest result that no longer holds.
    Broken(Box<Condition>),
    Alias(PathBuf),
    Names,
}

/// The latest run of the task with some label.
#[derive(BorshSerialize, BorshDeserialize)]
struct Attempt {
    key: Key,
    uncacheable: Option<String>,
}

impl Cache {
    pub(crate) fn note_attempt(&mut self, task: &Task, uncacheable: Option<&str>) {
        if !task.label.is_empty()
            && let Ok(key) = self.key(task)
        {
            self.remember(
                self.attempt_name(task),
                &Attempt { key, uncacheable: uncacheable.map(String::from) },
            );
        }
    }

    fn attempt_name(&self, task: &Task) -> Digest {
        self.local_name(Digest::of_parts(["attempt", &task.label]))
    }

    /// Names the file or flag behind `miss`, as a clause.
    pub fn explain(&mut self, task: &Task, miss: &Miss) -> String {
        match miss {
            Miss::Unreadable(path) => format!("'{}' is no regular file", path.display()),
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
        let latest = self.recall::<Attempt>(self.attempt_name(task));
        let (Some(Attempt { key: then, uncacheable }), Ok(now)) = (latest, self.key(task)) else {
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
    let only_in = |words: &[Vec<u8>], others: &[Vec<u8>], verb: &str| -> Vec<_> {
        let mut unmatched = Vec::from_iter(others);
        let mut is_extra = |word: &&Vec<u8>| {
            let partner = unmatched.iter().position(|other| other == word);
            partner.map(|at| unmatched.remove(at)).is_none()
        };
        let extra = words.iter().filter(&mut is_extra);
        extra.map(|word| format!("{noun} '{}' is {verb}", readable(word))).collect()
    };
    [only_in(now, then, "new"), only_in(then, now, "gone")].concat()
}
