//! Stored results: finding one that holds, replaying it, and adding one.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Output};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, mem};

use borsh::{BorshDeserialize, BorshSerialize};
use bstr::ByteSlice;

use crate::grounds::Grounds;
use crate::key::Key;
use crate::marks::{Base, Marks, bytes_of};
use crate::store::Shelf;
use crate::{Cache, CacheConfig, Digest, Miss, Observations, Task};

/// How many results one key can have, for different headers and tools.
pub(crate) const VARIANTS: u8 = 8;
/// How long an entry keeps another container's stamps, and how many containers it remembers.
const RENEWAL_PAUSE: Duration = Duration::from_secs(600);
const MOST_RENEWALS: usize = 64;

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Entry {
    pub(crate) grounds: Arc<Grounds>,
    pub(crate) product: Product,
}

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub(crate) struct Product {
    /// The names of the private files, if they reach an output.
    names: Option<Digest>,
    /// For each of the task's outputs that was written, its contents and whether it is executable.
    pub(crate) outputs: Vec<Option<(Digest, bool)>>,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    milliseconds: u64,
}

impl Entry {
    pub fn observations(&self) -> Observations {
        Observations { conditions: self.grounds.conditions.clone(), uncacheable: None }
    }

    /// How long the work took.
    pub fn time(&self) -> Duration {
        Duration::from_millis(self.product.milliseconds)
    }

    pub(crate) fn printed(&self, task: &Task) -> Output {
        let (marks, Product { stdout, stderr, .. }) = (Marks::new(task), &self.product);
        let [stdout, stderr] = [stdout, stderr].map(|text| marks.fill(text));
        Output { status: ExitStatus::default(), stdout, stderr }
    }

    fn check_names(&self, task: &Task) -> Result<(), Miss> {
        let has_other_names = |names| names != Digest::of_parts(Marks::new(task).names());
        if self.product.names.is_some_and(has_other_names) { Err(Miss::Names) } else { Ok(()) }
    }
}

impl Cache {
    /// The stored result of `task` whose conditions hold now.
    pub fn find(&mut self, task: &Task) -> Result<Entry, Miss> {
        let key = self.key(task).map_err(|input| Miss::Unreadable(input.into()))?;
        self.find_by(&key, task)
    }

    pub(crate) fn find_by(&mut self, key: &Key, task: &Task) -> Result<Entry, Miss> {
        let shared_name = key.shared_name();
        let names = [shared_name, self.local_name(shared_name)];
        let mut miss = None;
        for (variant, name) in (0..VARIANTS).flat_map(|variant| names.map(|name| (variant, name))) {
            let shelf = Shelf::Entry(variant);
            match self.store.peek(name, shelf).and_then(|record| self.admit(task, record)) {
                None => {}
                Some(Ok(entry)) => {
                    if entry.grounds.has_old_stamps {
                        self.renew_entry(name, variant);
                    }
                    self.store.mark_used(name, shelf);
                    return Ok(entry);
                }
                Some(Err(cause)) => {
                    let date = self.store.last_use(name, shelf);
                    miss = miss.into_iter().chain([(date, cause)]).max_by_key(|(date, _)| *date);
                }
            }
        }
        Err(miss.map_or(Miss::NoEntry, |(_, cause)| cause))
    }

    /// Stores the present stamps, unless it had them lately. Then another container is using the
    /// entry too, and the two would rewrite it on every hit.
    fn renew_entry(&mut self, name: Digest, variant: u8) -> Option<()> {
        let mut stored: Entry = self.store.peek_record(name, Shelf::Entry(variant))?;
        self.renew_stamps(Arc::make_mut(&mut stored.grounds));
        let renewal = Digest::of_value(&stored.grounds);
        let note = Digest::of_value(&("renewals", name, variant));
        let age = self.store.last_use(note, Shelf::Note).and_then(|date| date.elapsed().ok());
        let recent = age.filter(|age| *age < RENEWAL_PAUSE);
        let mut renewals: Vec<Digest> =
            recent.and_then(|_| self.store.peek_record(note, Shelf::Note)).unwrap_or_default();
        if renewals.contains(&renewal) {
            return None;
        }
        renewals.truncate(MOST_RENEWALS - 1);
        renewals.insert(0, renewal);
        self.remember(note, &renewals);
        self.store.write_record(name, Shelf::Entry(variant), &stored).ok()
    }

    /// `None` if the record is no entry.
    fn admit(&mut self, task: &Task, mut record: Vec<u8>) -> Option<Result<Entry, Miss>> {
        let grounds = match self.take_grounds(&mut record)? {
            Ok(grounds) => grounds,
            Err(miss) => return Some(Err(miss)),
        };
        let entry = Entry { grounds, product: borsh::from_slice(&record).ok()? };
        Some(entry.check_names(task).map(|()| entry))
    }

    pub(crate) fn check(&mut self, task: &Task, entry: &Entry) -> Result<(), Miss> {
        self.check_grounds(&mut Grounds::clone(&entry.grounds))?;
        entry.check_names(task)
    }

    /// Writes the outputs of `task`. `None` if one is lost or damaged, and then it writes none.
    pub fn replay(&mut self, task: &Task, entry: &Entry) -> Option<Output> {
        for (number, path) in task.outputs.iter().enumerate() {
            if self.deliver(task, path, *entry.product.outputs.get(number)?).is_none() {
                task.outputs[..=number].iter().for_each(|path| drop(fs::remove_file(path)));
                return None;
            }
        }
        Some(entry.printed(task))
    }

    pub(crate) fn deliver(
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

    /// A stored list of paths, as it reads in this checkout.
    pub(crate) fn path_list(&self, blob: Digest) -> Option<Vec<u8>> {
        Some(Base::new(&self.config).fill(&self.store.read_blob(blob)?).into_owned())
    }

    /// The cache's own copy of an output, checked, for a reader that can bear its going away.
    pub fn stored_output(&self, entry: &Entry, number: usize) -> Option<PathBuf> {
        self.store.checked_blob(entry.product.outputs.get(number)?.as_ref()?.0)
    }

    /// Stores a result that succeeded, and counts it as a miss or, with a uncacheable, as uncached.
    ///
    /// `is_local` says that the checkout's path may have changed it in a way that a search of the
    /// outputs would not show.
    pub fn store_result(
        &mut self,
        task: &Task,
        output: &Output,
        observations: &Observations,
        time: Duration,
        is_local: bool,
    ) {
        let uncacheable = observations.uncacheable.clone().or_else(|| {
            let grounds = self.grounds_for(observations.conditions.clone());
            let product = Product {
                names: None,
                outputs: Vec::new(),
                stdout: Marks::new(task).put(&output.stdout),
                stderr: Marks::new(task).put(&output.stderr),
                milliseconds: time.as_millis() as u64,
            };
            let error = self.add(task, grounds, product, is_local).err()?;
            Some(format!("its result could not be stored: {error}"))
        });
        self.note_attempt(task, uncacheable.as_deref());
        match uncacheable {
            Some(reason) => self.count_uncached(task.kind, &reason),
            None => self.count_miss(task.kind),
        }
    }

    fn add(
        &mut self,
        task: &Task,
        mut grounds: Grounds,
        mut product: Product,
        mut is_local: bool,
    ) -> io::Result<()> {
        let key = self.key(task).map_err(|_| io::Error::other("an input is no regular file"))?;
        let (base, names) = (Base::new(&self.config), Marks::new(task).names());
        let CacheConfig { base_dir, working_dir, logical_dir, .. } = &self.config;
        let folders = base_dir.iter().chain([working_dir, logical_dir]);
        let mut folders: Vec<_> = folders.map(|folder| bytes_of(folder)).collect();
        folders.dedup();
        let names_a_folder = |bytes: &[u8]| folders.iter().any(|folder| bytes.contains_str(folder));
        is_local |= names_a_folder(&product.stdout) || names_a_folder(&product.stderr);
        for path in &task.outputs {
            let Ok(metadata) = fs::metadata(path) else {
                product.outputs.push(None);
                continue;
            };
            let mut bytes = fs::read(path)?;
            if task.path_list.as_ref() == Some(path) {
                bytes = base.put_in_list(&bytes);
            }
            is_local |= names_a_folder(&bytes);
            // A link has too many inputs to search for, and treats them alike.
            if names.iter().take(4).chain(names.last()).any(|name| bytes.contains_str(name)) {
                product.names = Some(Digest::of_parts(&names));
            }
            let is_executable = metadata.permissions().mode() & 0o100 != 0;
            product.outputs.push(Some((self.store.write_blob(&bytes)?, is_executable)));
        }
        for condition in grounds.conditions.iter_mut().filter(|it| it.path.starts_with(b"/")) {
            condition.path = base.put(&mem::take(&mut condition.path)).into_owned();
        }
        let name = if is_local { self.local_name(key.shared_name()) } else { key.shared_name() };
        self.shelve(name, &Entry { grounds: grounds.into(), product })
    }

    /// Stores `entry` in place of the variant that was used least recently.
    pub(crate) fn shelve(&self, name: Digest, entry: &Entry) -> io::Result<()> {
        let shelves = (0..VARIANTS).map(Shelf::Entry);
        let stalest = shelves.min_by_key(|&shelf| self.store.last_use(name, shelf));
        self.store.write_record(name, stalest.expect("there are variants"), entry)
    }
}
