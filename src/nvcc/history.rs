//! What earlier builds in this folder have shown. These are hints, and a plan checks each.

use std::ffi::OsString;

use anyhow::Result;
use borsh::{BorshDeserialize, BorshSerialize};
use offcc_cache::{Cache, Digest};

use crate::dispatch;

/// Without a cache, nothing is remembered.
pub(super) struct History(Option<Cache>);

impl History {
    pub(super) fn open() -> Result<Self> {
        dispatch::open_if_enabled().map(Self)
    }

    pub(super) fn module_id(&self, source: &[u8]) -> Option<Vec<u8>> {
        self.recall(module_id_note(source))
    }

    /// A check that has failed prints no ID.
    pub(super) fn note_module_id(&self, source: &[u8], id: &[u8]) {
        if !id.is_empty() && self.module_id(source).is_none_or(|last| last != id) {
            self.remember(module_id_note(source), &id);
        }
    }

    /// Whether the fatbin could not be put into this command's finished object.
    pub(super) fn host_must_wait(&self, args: &[OsString]) -> bool {
        self.recall(host_note(args)) == Some(true)
    }

    pub(super) fn note_that_host_must_wait(&self, args: &[OsString]) {
        self.remember(host_note(args), &true);
    }

    fn recall<T: BorshDeserialize>(&self, name: Digest) -> Option<T> {
        self.0.as_ref().and_then(|cache| cache.recall(cache.local_name(name)))
    }

    fn remember(&self, name: Digest, note: &impl BorshSerialize) {
        self.0.iter().for_each(|cache| cache.remember(cache.local_name(name), note));
    }
}

fn module_id_note(source: &[u8]) -> Digest {
    Digest::of_value(&("module ID", source))
}

fn host_note(args: &[OsString]) -> Digest {
    Digest::of_value(&("host waits", Vec::from_iter(args.iter().map(|it| it.as_encoded_bytes()))))
}
