//! The server as a shared cache.
//!
//! Each shared name has one record. It lists the latest variants, for different headers and tools,
//! and the outputs of the newest, which makes the server keep those.

use std::collections::BTreeMap;
use std::time::Instant;
use std::{panic, thread};

use borsh::{BorshDeserialize, BorshSerialize};
use offcc_cache::{Cache, Digest, SharedResult, Task};
use offcc_remote::{Blob, Client, ErrorKind, Mode};

use crate::{Cluster, Event};

const MOST_VARIANTS: usize = 8;
const VARIANT: &str = "variant-";

#[derive(BorshSerialize, BorshDeserialize)]
struct Variant {
    entry: Vec<u8>,
    /// The hash and size of each.
    outputs: Vec<([u8; 32], u64)>,
}

impl Cluster {
    /// Copies a result of `task` that holds here into the cache, if the server has one.
    pub fn fetch(&self, cache: &mut Cache, task: &Task) -> bool {
        let started = Instant::now();
        let is_found = self.try_fetch(cache, task).is_some();
        let mut stats = self.stats.borrow_mut();
        stats.events.extend(is_found.then_some((task.kind, Event::Fetched)));
        stats.time += started.elapsed();
        is_found
    }

    fn try_fetch(&self, cache: &mut Cache, task: &Task) -> Option<()> {
        let names = cache.shared_result_names(task).filter(|_| !task.rules.uses_inodes)?;
        if self.variants.borrow().contains_key(&names[0]) || !self.is_up(cache) {
            return None;
        }
        let client = &self.client;
        let found = at_once(&names, |name| variants_of(client, *name));
        let found = self.record_result(cache, found.into_iter().collect::<Result<Vec<_>, _>>())?;
        self.variants.borrow_mut().extend(names.into_iter().zip(found.clone()));
        for (name, variants) in names.into_iter().zip(found) {
            for variant in variants.iter().filter_map(|it| Variant::try_from_slice(it).ok()) {
                let digest = |&(sha256, size)| offcc_remote::Digest { sha256, size };
                let digests = Vec::from_iter(variant.outputs.iter().map(digest));
                let mut fault = None;
                let outputs = || client.download(&digests).map_err(|it| fault = Some(it)).ok()?;
                if cache.unpack(task, name, &variant.entry, outputs).is_some() {
                    return Some(());
                }
                self.record_result(cache, fault.map_or(Ok(()), Err))?;
            }
        }
        None
    }

    /// Shares the stored result of `task` when the job [finishes](Self::finish).
    pub fn publish_later(&self, task: &Task) {
        if self.config.mode != Mode::Read {
            self.to_publish.borrow_mut().push(task.clone());
        }
    }

    pub(crate) fn publish(&self, cache: &mut Cache) {
        let (started, tasks) = (Instant::now(), self.to_publish.take());
        let records = tasks.iter().filter_map(|task| {
            let result = cache.pack(task)?;
            let older = self.variants.borrow_mut().remove(&result.name)?;
            Some((task.kind, result.name, record(result, older)))
        });
        let records = Vec::from_iter(records);
        if records.is_empty() || !self.is_up(cache) {
            return;
        }
        if let Some(lease) = self.lease.take() {
            lease.release_for_good();
        }
        let client = &self.client;
        let results = at_once(&records, |(_, name, record)| client.put(&name.0, record));
        for ((kind, ..), result) in records.iter().zip(results) {
            // Many clusters let only their workers write, and those have stored what they ran.
            let is_refused = result.as_ref().is_err_and(|it| it.kind() == ErrorKind::Request);
            if !(is_refused && self.executes()) && self.record_result(cache, result).is_some() {
                self.stats.borrow_mut().events.push((kind, Event::Published));
            }
        }
        self.stats.borrow_mut().time += started.elapsed();
    }
}

/// The newest first.
fn variants_of(client: &Client, name: Digest) -> offcc_remote::Result<Vec<Vec<u8>>> {
    let Some(record) = client.get(&name.0)? else { return Ok(Vec::new()) };
    let variants = record.into_iter().filter(|(file, _)| file.starts_with(VARIANT));
    let digests = Vec::from_iter(variants.map(|(_, digest)| digest).take(MOST_VARIANTS));
    Ok(client.download(&digests)?.unwrap_or_default())
}

fn record(result: SharedResult, mut older: Vec<Vec<u8>>) -> BTreeMap<String, Blob> {
    let blobs = Vec::from_iter(result.outputs.into_iter().map(Blob::bytes));
    let outputs = blobs.iter().map(|blob| (blob.digest().sha256, blob.digest().size)).collect();
    let newest = borsh::to_vec(&Variant { entry: result.entry, outputs });
    let newest = newest.expect("writing to memory succeeds");
    older.retain(|variant| *variant != newest);
    let variants = [newest].into_iter().chain(older).take(MOST_VARIANTS).map(Blob::bytes);
    let named = |start| move |(number, blob)| (format!("{start}{number}"), blob);
    let outputs = blobs.into_iter().enumerate().map(named("output-"));
    variants.enumerate().map(named(VARIANT)).chain(outputs).collect()
}

/// Works on `items` in parallel, so that the round trips overlap. An item that gets no thread waits its turn.
fn at_once<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    thread::scope(|scope| {
        let work = &work;
        let start = |item| (item, thread::Builder::new().spawn_scoped(scope, move || work(item)));
        let others = Vec::from_iter(items.iter().skip(1).map(start));
        let others = others.into_iter().map(|(item, thread)| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload)),
            Err(_) => work(item),
        });
        items.first().map(work).into_iter().chain(others).collect()
    })
}
