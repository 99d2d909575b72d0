//! The part of a result's identity that is known before its tool runs.

use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::marks::{Base, Marks, bytes_of};
use crate::{Cache, Digest, Task};

/// Raise it when a fault is mended that may have let a wrong result in.
const GENERATION: u8 = 2;

/// Explanations compare the very fields that are hashed.
#[derive(Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Key {
    pub(crate) words: Vec<Vec<u8>>,
    pub(crate) variables: Vec<Vec<u8>>,
    /// Each with its marked path.
    pub(crate) inputs: Vec<(Vec<u8>, Digest)>,
}

impl Key {
    /// Names results that any checkout may use.
    pub(crate) fn shared_name(&self) -> Digest {
        Digest::of_value(&(GENERATION, self))
    }
}

impl Cache {
    /// Fails with an input that is no regular file.
    pub(crate) fn key<'t>(&mut self, task: &'t Task) -> Result<Key, &'t Path> {
        self.key_given(task, |_| None)
    }

    /// `known` has the digests of inputs that have not been written.
    pub(crate) fn key_given<'t>(
        &mut self,
        task: &'t Task,
        known: impl Fn(&Path) -> Option<Digest>,
    ) -> Result<Key, &'t Path> {
        let (marks, base) = (Marks::new(task), Base::new(&self.config));
        let mark = |word: &[u8]| base.put(&marks.put(word)).into_owned();
        let mut inputs = Vec::new();
        for path in &task.inputs {
            let digest = known(path).or_else(|| self.fresh_digest_of(path));
            inputs.push((mark(bytes_of(path)), digest.ok_or(path.as_path())?));
        }
        let variables = task.variables.iter().map(|it| it.as_encoded_bytes().to_vec());
        Ok(Key {
            words: task.words.iter().map(|word| mark(word.as_encoded_bytes())).collect(),
            variables: variables.collect(),
            inputs,
        })
    }

    /// Names what belongs to `name` in this checkout and working folder alone, as spelled now.
    pub fn local_name(&self, name: Digest) -> Digest {
        let base = self.config.base_dir.as_deref().map(bytes_of);
        let folders = [&self.config.working_dir, &self.config.logical_dir];
        Digest::of_value(&(name, folders.map(|folder| bytes_of(folder)), base))
    }
}
