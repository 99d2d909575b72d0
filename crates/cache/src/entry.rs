//! Cache entries: finding a valid one, replaying it, and adding one.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Output};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use borsh::{BorshDeserialize, BorshSerialize};
use bstr::ByteSlice;

use crate::files::Status;
use crate::folder_stamps::{FolderStamps, SeenFolders};
use crate::key::Key;
use crate::manifest::{Manifest, ValidManifest};
use crate::placeholders::{BasePlaceholder, PathPlaceholders, bytes_of};
use crate::store::RecordKind;
use crate::{Cache, CacheConfig, Digest, Miss, Observations, Task};

/// How many results one key can have, for different headers and tools.
pub(crate) const VARIANTS: u8 = 8;
/// How long an entry remembers the stamps that it was given, and how many sets of them.
const RENEWAL_PAUSE: Duration = Duration::from_secs(600);
const MAX_RENEWALS: usize = 64;
/// Marking a blob as used changes its stamp, and it must then be hashed again.
const MARK_USED_INTERVAL: Duration = Duration::from_secs(60);

/// A result whose conditions hold.
#[derive(Clone)]
pub struct Entry {
    manifest: Arc<ValidManifest>,
    pub(crate) result: ActionResult,
}

/// An entry as a server has it. In the cache's folder, its [`FolderStamps`] come first.
#[derive(BorshSerialize, BorshDeserialize)]
pub(crate) struct StoredEntry {
    pub(crate) manifest: Manifest,
    pub(crate) result: ActionResult,
}

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub(crate) struct ActionResult {
    /// A digest of the private files' names, if an output contains one of them.
    names: Option<Digest>,
    /// For each of the task's outputs that was written, its contents and whether it is executable.
    pub(crate) outputs: Vec<Option<(Digest, bool)>>,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    milliseconds: u64,
}

impl Entry {
    pub fn observations(&self) -> Observations {
        Observations { conditions: self.manifest.conditions(), uncacheable: None }
    }

    /// How long the work took.
    pub fn time(&self) -> Duration {
        Duration::from_millis(self.result.milliseconds)
    }

    pub(crate) fn printed(&self, task: &Task) -> Output {
        let (placeholders, ActionResult { stdout, stderr, .. }) =
            (PathPlaceholders::new(task), &self.result);
        let [stdout, stderr] = [stdout, stderr].map(|text| placeholders.expand(text));
        Output { status: ExitStatus::default(), stdout, stderr }
    }
}

impl ActionResult {
    fn check_names(&self, task: &Task) -> Result<(), Miss> {
        let has_other_names =
            |names| names != Digest::of_parts(PathPlaceholders::new(task).names());
        if self.names.is_some_and(has_other_names) { Err(Miss::Names) } else { Ok(()) }
    }
}

impl Cache {
    /// The stored result of `task` whose conditions hold now.
    pub fn find(&mut self, task: &Task) -> Result<Entry, Miss> {
        let key = self.key(task).map_err(|input| Miss::Unreadable(input.into()))?;
        self.find_by(&key, task, &mut SeenFolders::default())
    }

    pub(crate) fn find_by(
        &mut self,
        key: &Key,
        task: &Task,
        folders: &mut SeenFolders,
    ) -> Result<Entry, Miss> {
        let shared_name = key.shared_name();
        let names = [shared_name, self.local_name(shared_name)];
        let mut miss = None;
        for (variant, name) in (0..VARIANTS).flat_map(|variant| names.map(|name| (variant, name))) {
            let kind = RecordKind::Entry(variant);
            match self
                .store
                .peek(name, kind)
                .and_then(|record| self.decode_and_check(task, record, folders))
            {
                None => {}
                Some(Ok(entry)) => {
                    if entry.manifest.has_old_stamps && !self.config.is_read_only {
                        self.renew_entry(name, variant);
                    }
                    self.store.mark_used(name, kind);
                    return Ok(entry);
                }
                Some(Err(cause)) => {
                    let date = self.store.last_use(name, kind);
                    // Report the cause for the variant that was used most recently.
                    if miss.as_ref().is_none_or(|(latest, _)| date >= *latest) {
                        miss = Some((date, cause));
                    }
                }
            }
        }
        Err(miss.map_or(Miss::NoEntry, |(_, cause)| cause))
    }

    /// Rewrites the entry with the current stamps, unless it was given the same ones recently. That
    /// means two containers share the entry, and they would otherwise rewrite it on every hit.
    fn renew_entry(&mut self, name: Digest, variant: u8) -> Option<()> {
        let mut entry = self.peek_entry(name, RecordKind::Entry(variant))?;
        self.renew_stamps(&mut entry.manifest);
        let folders = FolderStamps::take(&entry.manifest.conditions, &self.config);
        let renewal =
            Digest::of_value(&(&entry.manifest, Vec::from_iter(folders.outside_checkout())));
        let note = Digest::of_value(&("renewals", name, variant));
        let age = self.store.last_use(note, RecordKind::Note).and_then(|date| date.elapsed().ok());
        let recent = age.filter(|age| *age < RENEWAL_PAUSE);
        let mut renewals: Vec<Digest> =
            recent.and_then(|_| self.store.peek_record(note, RecordKind::Note)).unwrap_or_default();
        if renewals.contains(&renewal) {
            return None;
        }
        renewals.truncate(MAX_RENEWALS - 1);
        renewals.insert(0, renewal);
        self.remember(note, &renewals);
        self.store.write_record(name, RecordKind::Entry(variant), &(folders, entry)).ok()
    }

    pub(crate) fn peek_entry(&self, name: Digest, kind: RecordKind) -> Option<StoredEntry> {
        let record = self.store.peek(name, kind)?;
        let mut rest = &record[..];
        FolderStamps::read(&mut rest)?;
        borsh::from_slice(rest).ok()
    }

    /// Decodes an entry and checks that it is valid for `task`. `None` if `record` is malformed.
    fn decode_and_check(
        &mut self,
        task: &Task,
        mut record: Vec<u8>,
        folders: &mut SeenFolders,
    ) -> Option<Result<Entry, Miss>> {
        let manifest = match self.take_manifest(&mut record, folders)? {
            Ok(manifest) => manifest,
            Err(miss) => return Some(Err(miss)),
        };
        let entry = Entry { manifest, result: borsh::from_slice(&record).ok()? };
        Some(entry.result.check_names(task).map(|()| entry))
    }

    pub(crate) fn check(&mut self, task: &Task, entry: &StoredEntry) -> Result<(), Miss> {
        self.check_manifest(&entry.manifest)?;
        entry.result.check_names(task)
    }

    /// Restores the outputs of `task`. If one is missing or damaged, removes them all.
    pub fn replay(&mut self, task: &Task, entry: &Entry) -> Option<Output> {
        for (number, path) in task.outputs.iter().enumerate() {
            if self.restore_output(task, path, *entry.result.outputs.get(number)?).is_none() {
                remove_files(&task.outputs[..=number]);
                return None;
            }
        }
        Some(entry.printed(task))
    }

    pub(crate) fn restore_output(
        &self,
        task: &Task,
        path: &Path,
        stored: Option<(Digest, bool)>,
    ) -> Option<()> {
        let Some((digest, is_executable)) = stored else { return Some(()) };
        if task.path_list.as_deref() == Some(path) {
            return fs::write(path, self.path_list(digest)?).ok();
        }
        self.store.copy_blob(digest, path, if is_executable { 0o777 } else { 0o666 })
    }

    /// The contents of a stored [`Task::path_list`], with this checkout's root filled in.
    pub(crate) fn path_list(&self, blob: Digest) -> Option<Vec<u8>> {
        Some(BasePlaceholder::new(&self.config).expand(&self.store.read_blob(blob)?).into_owned())
    }

    /// The path of a preamble's output, after checking its digest. It may be evicted at any time.
    pub fn stored_output(&self, entry: &Entry, number: usize) -> Option<PathBuf> {
        let (digest, _) = (*entry.result.outputs.get(number)?)?;
        let path = self.store.path(digest, RecordKind::Blob);
        // Hashing fails if another process marks the blob as used meanwhile, so try twice.
        let hash = || Status::of(&path)?.digest(&path, &self.store);
        let found = hash().or_else(hash)?;
        let last_use = self.store.last_use(digest, RecordKind::Blob)?;
        if last_use.elapsed().is_ok_and(|age| age > MARK_USED_INTERVAL)
            || self.shards().restarted().is_some_and(|zeroed| last_use < zeroed)
        {
            self.store.mark_used(digest, RecordKind::Blob);
        }
        (found == digest).then_some(path)
    }

    /// Stores a successful result and counts a miss. An uncacheable result is only counted.
    ///
    /// `is_local` restricts the result to this checkout. Set it if the checkout's path may have
    /// affected an output without appearing in it.
    pub fn store_result(
        &mut self,
        task: &Task,
        output: &Output,
        observations: &Observations,
        time: Duration,
        is_local: bool,
    ) {
        let uncacheable = match self.config.is_read_only {
            true => observations.uncacheable.clone(),
            false => self.store_uncounted(task, output, observations, time, is_local),
        };
        self.record_last_run(task, uncacheable.as_deref());
        match uncacheable {
            Some(reason) => self.count_uncached(task.kind, &reason),
            None => self.count_miss(task.kind),
        }
    }

    /// The same for a by-product of other work. Returns why it was not stored, if it was not. A
    /// read-only cache keeps it for this process.
    pub fn store_uncounted(
        &mut self,
        task: &Task,
        output: &Output,
        observations: &Observations,
        time: Duration,
        is_local: bool,
    ) -> Option<String> {
        let mut uncacheable = observations.uncacheable.clone();
        if uncacheable.is_none() {
            let manifest = self.manifest_for(observations.conditions.clone());
            let placeholders = PathPlaceholders::new(task);
            let result = ActionResult {
                names: None,
                outputs: Vec::new(),
                stdout: placeholders.substitute(&output.stdout),
                stderr: placeholders.substitute(&output.stderr),
                milliseconds: time.as_millis() as u64,
            };
            if let Err(error) = self.add(task, manifest, result, is_local) {
                uncacheable = Some(format!("its result could not be stored: {error}"));
            }
        }
        uncacheable
    }

    fn add(
        &mut self,
        task: &Task,
        mut manifest: Manifest,
        mut result: ActionResult,
        mut is_local: bool,
    ) -> io::Result<()> {
        let key = self.key(task).map_err(|_| io::Error::other("an input is not a regular file"))?;
        let (base, names) =
            (BasePlaceholder::new(&self.config), PathPlaceholders::new(task).names());
        let CacheConfig { base_dir, working_dir, logical_dir, .. } = &self.config;
        let folders = base_dir.iter().chain([working_dir, logical_dir]);
        let mut folders: Vec<_> = folders.map(|folder| bytes_of(folder)).collect();
        folders.dedup();
        let names_a_folder = |bytes: &[u8]| folders.iter().any(|folder| bytes.contains_str(folder));
        is_local |= names_a_folder(&result.stdout) || names_a_folder(&result.stderr);
        for path in &task.outputs {
            let Ok(metadata) = fs::metadata(path) else {
                result.outputs.push(None);
                continue;
            };
            let mut bytes = fs::read(path)?;
            if task.path_list.as_ref() == Some(path) {
                bytes = base.substitute_in_list(&bytes);
            }
            is_local |= names_a_folder(&bytes);
            // A link has too many inputs to search for, and treats them alike, so check a sample.
            if names.iter().take(4).chain(names.last()).any(|name| bytes.contains_str(name)) {
                result.names = Some(Digest::of_parts(&names));
            }
            let is_executable = metadata.permissions().mode() & 0o100 != 0;
            result.outputs.push(Some((self.store.write_blob(&bytes, task)?, is_executable)));
        }
        for condition in &mut manifest.conditions {
            is_local |= base.substitute_text(&mut condition.path);
        }
        let name = if is_local { self.local_name(key.shared_name()) } else { key.shared_name() };
        self.write_entry(name, &StoredEntry { manifest, result })
    }

    /// Stores `entry` in place of the variant that was used least recently.
    pub(crate) fn write_entry(&self, name: Digest, entry: &StoredEntry) -> io::Result<()> {
        let folders = FolderStamps::take(&entry.manifest.conditions, &self.config);
        let variants = (0..VARIANTS).map(RecordKind::Entry);
        let stalest = variants.min_by_key(|&kind| self.store.last_use(name, kind));
        self.store.write_record(name, stalest.expect("there are variants"), &(folders, entry))
    }
}

pub(crate) fn remove_files<'p>(paths: impl IntoIterator<Item = &'p PathBuf>) {
    for path in paths {
        let _ = fs::remove_file(path);
    }
}
