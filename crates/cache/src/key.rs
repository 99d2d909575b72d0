//! The cache key: the part of a result's identity that is known before its tool runs.

use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::placeholders::{BASE, BasePlaceholder, PathPlaceholders, bytes_of};
use crate::{Cache, Digest, Task};

/// Increase this after fixing a bug that may have stored wrong results.
const GENERATION: u8 = 3;

/// `offcc cache explain` compares the same fields that are hashed.
#[derive(Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Key {
    pub(crate) words: Vec<Vec<u8>>,
    pub(crate) variables: Vec<Vec<u8>>,
    /// Each input's path, with placeholders, and its digest.
    pub(crate) inputs: Vec<(Vec<u8>, Digest)>,
}

impl Key {
    /// The entry name for results that any checkout may use.
    pub(crate) fn shared_name(&self) -> Digest {
        Digest::of_value(&(GENERATION, self))
    }
}

impl Cache {
    /// The error is the path of an input that cannot be hashed.
    pub(crate) fn key<'t>(&mut self, task: &'t Task) -> Result<Key, &'t Path> {
        self.key_given(task, |_| None)
    }

    /// `known` has the digests of inputs that have not been written.
    pub(crate) fn key_given<'t>(
        &mut self,
        task: &'t Task,
        known: impl Fn(&Path) -> Option<Digest>,
    ) -> Result<Key, &'t Path> {
        let (placeholders, base) =
            (PathPlaceholders::new(task), BasePlaceholder::new(&self.config));
        let abstract_paths =
            |word: &[u8]| base.substitute(&placeholders.substitute(word)).into_owned();
        let mut inputs = Vec::new();
        for path in &task.inputs {
            let digest = known(path).or_else(|| self.digest_of_input(task, path));
            inputs.push((abstract_paths(bytes_of(path)), digest.ok_or(path.as_path())?));
        }
        let words =
            Vec::from_iter(task.words.iter().map(|word| abstract_paths(word.as_encoded_bytes())));
        let mut variables =
            Vec::from_iter(task.variables.iter().map(|it| it.as_encoded_bytes().to_vec()));
        if words.iter().any(|word| base.is_spelled_in(word)) {
            variables.push([b"OFFCC_BASE_DIR=", &base.expand(BASE)[..]].concat());
        }
        Ok(Key { words, variables, inputs })
    }

    fn digest_of_input(&mut self, task: &Task, path: &Path) -> Option<Digest> {
        if !path.starts_with(&task.private) {
            return self.fresh_digest_of(path);
        }
        // No manifest names a private file.
        self.files.refresh(path);
        self.digest_of(path)
    }

    /// A variant of `name` that is specific to this checkout and working folder.
    pub fn local_name(&self, name: Digest) -> Digest {
        let base = self.config.base_dir.as_deref().map(bytes_of);
        let folders = [&self.config.working_dir, &self.config.logical_dir];
        Digest::of_value(&(name, folders.map(|folder| bytes_of(folder)), base))
    }
}
