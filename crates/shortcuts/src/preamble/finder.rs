//! Chooses a pass's preamble, and builds one when that is worthwhile.

use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{ExitStatus, Output};
use std::time::Duration;
use std::{fs, io};

use bstr::ByteSlice;
use offcc_cache::{Cache, Condition, Digest, Entry, Observations, Rules, Task};
use offcc_cc1::{Args, Meaning};
use offcc_job::PreambleScope;
use offcc_worker::ResolvedJob;
use offcc_worker::background::Priority;

use super::build::{self, Metadata};
use super::compiler::{Compiler, HeadersChanged, cpu_time};
use super::demand::{ParseHistory, Payback};
use super::prefix::{self, Prefix};
use super::{Backoff, Preamble, synthetic};
use crate::pass::{Pass, is_bitcode};

/// Part of every preamble's cache key. Change it when stored preambles or their records become
/// incompatible.
const FORMAT_VERSION: &str = "preamble 7";
/// Headers smaller than this are parsed faster than a precompiled header is loaded.
const MIN_HEADER_BYTES: u64 = 100_000;
/// A smaller cache would evict one preamble to make room for the next.
const MIN_CACHE_SIZE: u64 = 200_000_000;
const MOST_BUILDS_IN_A_ROW: usize = 3;

/// What the cache has for a pass's prefixes.
pub(crate) struct Lookup {
    /// The longest preamble that the pass can use.
    pub(crate) stored: Option<Box<Preamble>>,
    /// Why there is none, as a clause.
    pub(crate) why_none: String,
    /// The longer ones that this source has declined lately, so that trying them again would
    /// probably waste time. Each comes with the name of its record.
    pub(crate) skipped: Vec<(Digest, Backoff)>,
    /// The positions of the longer prefixes that have no entry, longest first.
    missing: Vec<usize>,
}

pub(crate) struct Finder<'a> {
    pass: Pass<'a>,
    /// What the tasks of all its preambles have in common.
    base_task: Task,
    /// The pass's options, without those that differ from source to source.
    options: Args<'a>,
    prefixes: Vec<Prefix>,
}

impl<'a> Finder<'a> {
    /// The error says why the pass can have no preamble, as a clause. `dumps_ir` says whether its IR
    /// can be checked.
    pub(crate) fn new(
        pass: &Pass<'a>,
        task: &Task,
        mut scope: PreambleScope,
        dumps_ir: bool,
    ) -> Result<Self, String> {
        if scope == PreambleScope::All && pass.has_concepts() {
            // Clang does not save which constraints failed (`SatisfactionCache`), and the source
            // may go on to satisfy them.
            scope = PreambleScope::System;
        }
        check_flags(pass, scope, dumps_ir)?;
        let options = pass.options.without(&[Meaning::PerSource]);
        let mut words =
            vec![FORMAT_VERSION.into(), pass.job.program.clone().into(), pass.language.into()];
        words.extend(pass.key_words(&options));
        let base_task = Task {
            words,
            scratch: task.scratch.clone(),
            rules: Rules { uses_inodes: false, ..task.rules },
            is_used_in_place: true,
            ..task.part("preamble")
        };
        let prefixes = prefix::prefixes(pass, scope);
        Ok(Self { pass: pass.clone(), base_task, options, prefixes })
    }

    pub(crate) fn job(&self) -> &'a ResolvedJob {
        self.pass.job
    }

    /// Links the longest usable preamble into `scratch`.
    pub(crate) fn look_up(&self, cache: &mut Cache, scratch: &Path) -> Lookup {
        let (mut missing, mut skipped, mut why_none) = (Vec::new(), Vec::new(), None);
        for (position, prefix) in self.prefixes.iter().enumerate().rev() {
            let task = self.task(prefix, scratch);
            let entry = cache.find(&task).ok();
            match entry.and_then(|entry| self.load(cache, prefix, &task, &entry)) {
                Some(Ok(mut stored)) => {
                    let key = stored.backoff_key(cache, &self.pass);
                    let Some(backoff) = Backoff::current(cache, key) else {
                        stored.why_not_longer = why_none;
                        let (stored, why_none) = (Some(stored), String::new());
                        return Lookup { stored, why_none, skipped, missing };
                    };
                    why_none = why_none.or_else(|| Some(format!("lately, {}", backoff.reason)));
                    skipped.push((key, backoff));
                }
                Some(Err(reason)) => why_none = why_none.or(Some(reason)),
                None => missing.push(position),
            }
        }
        let why_none = why_none.unwrap_or_else(|| {
            if cache.config().size_limit < MIN_CACHE_SIZE {
                return "OFFCC_CACHE_SIZE is under 200 MB".into();
            }
            "none yet; one is built after 100 KB of leading headers have been parsed twice".into()
        });
        Lookup { stored: None, why_none, skipped, missing }
    }

    /// `None` unless a longer preamble than that of `lookup` is worth building.
    pub(crate) fn priority_of_build(&self, cache: &mut Cache, lookup: &Lookup) -> Option<Priority> {
        let (_, history) = self.longest_worthwhile(cache, lookup, Priority::Idle)?;
        let is_shared = history.has_source_other_than(self.source_id());
        Some(if is_shared { Priority::Normal } else { Priority::Idle })
    }

    /// One lock serves all prefixes, or other processes would build the shorter ones meanwhile.
    pub(crate) fn lock_name(&self, cache: &Cache, priority: Priority) -> Digest {
        self.record_name(cache, &format!("lock at {priority:?} priority"), &Prefix::default())
    }

    /// Builds a preamble in this process, and looks it up. `None` if another process is building
    /// one, because a plain parse ends sooner than a wait for that.
    pub(crate) fn build_now(&self, cache: &mut Cache, scratch: &Path) -> Option<Lookup> {
        let _lock = cache.try_lock(self.lock_name(cache, Priority::Normal))?;
        self.build_longest_worthwhile(cache, scratch, Priority::Idle);
        Some(self.look_up(cache, scratch))
    }

    /// For the holder of the lock. It looks again, because the last holder may have built the same.
    pub(crate) fn build_longest_worthwhile(
        &self,
        cache: &mut Cache,
        scratch: &Path,
        priority: Priority,
    ) {
        // After a refusal, a shorter prefix with fewer macros and conditions may still be worthwhile.
        for _ in 0..MOST_BUILDS_IN_A_ROW {
            let lookup = self.look_up(cache, scratch);
            let Some((prefix, _)) = self.longest_worthwhile(cache, &lookup, priority) else {
                return;
            };
            self.build(cache, prefix, &self.task(prefix, scratch), scratch);
            if self.refusals(cache, prefix) == 0 || prefix.without_includes().text.is_empty() {
                return;
            }
        }
    }

    /// Normal priority is only for a prefix that other sources have too.
    fn longest_worthwhile(
        &self,
        cache: &mut Cache,
        lookup: &Lookup,
        priority: Priority,
    ) -> Option<(&Prefix, ParseHistory)> {
        if cache.config().size_limit < MIN_CACHE_SIZE {
            return None;
        }
        let covered =
            lookup.stored.as_ref().map_or(0, |it| header_bytes(&it.observations.conditions));
        lookup.missing.iter().map(|&position| &self.prefixes[position]).find_map(|prefix| {
            let history = ParseHistory::recall(cache, self.record_name(cache, "parses", prefix))?;
            let unpaid = Payback::setbacks(cache, self.record_name(cache, "payback", prefix));
            // A source that declines one preamble may well decline a shorter one.
            let setbacks =
                self.refusals(cache, prefix).max(unpaid).max(lookup.skipped.len() as u64);
            let is_wanted =
                priority == Priority::Idle || history.has_source_other_than(self.source_id());
            (is_wanted && history.justifies_build(covered, setbacks)).then_some((prefix, history))
        })
    }

    fn source_id(&self) -> Digest {
        Digest::of(self.pass.source.as_os_str().as_bytes())
    }

    fn task(&self, prefix: &Prefix, scratch: &Path) -> Task {
        let mut task = self.base_task.clone();
        task.words.push(OsString::from_vec(prefix.folder.clone().unwrap_or_default()));
        task.words.push(OsString::from_vec(prefix.text.clone()));
        task.outputs =
            vec![scratch.join("offcc-preamble.pch"), scratch.join("offcc-preamble.facts")];
        task
    }

    /// The name of a record or lock that belongs to `prefix`.
    fn record_name(&self, cache: &Cache, purpose: &str, prefix: &Prefix) -> Digest {
        let words = self.task(prefix, Path::new("")).words;
        let key =
            Digest::of_parts(words.iter().map(|word| word.as_bytes()).chain([purpose.as_bytes()]));
        if prefix.folder.is_some() { cache.local_name(key) } else { key }
    }

    /// How many preambles in a row were refused for these flags, leading macros and conditions.
    fn refusals(&self, cache: &Cache, prefix: &Prefix) -> u64 {
        cache.recall(self.refusals_name(cache, prefix)).unwrap_or(0)
    }

    fn refusals_name(&self, cache: &Cache, prefix: &Prefix) -> Digest {
        self.record_name(cache, "refusals", &prefix.without_includes())
    }

    fn build(&self, cache: &mut Cache, prefix: &Prefix, task: &Task, scratch: &Path) {
        let started = cpu_time();
        // A link to a shorter preamble may be there, and Clang must not write through it.
        let _ = fs::remove_file(&task.outputs[0]);
        let mut compiler = Compiler {
            cache,
            pass: &self.pass,
            task,
            options: &self.options,
            prefix,
            scratch,
            observations: Observations::default(),
            last_time: Duration::ZERO,
        };
        let built = build::build(&mut compiler, &task.outputs[0]);
        let observations = compiler.observations;
        cache.count_loss(task.kind, cpu_time() - started);
        if built.is_err() {
            let _ = fs::remove_file(&task.outputs[0]);
        }
        let metadata = match built {
            Ok(metadata) => metadata,
            Err(reason) if reason.is::<HeadersChanged>() => return,
            // A full disk or a kill says nothing about the headers.
            Err(reason) if reason.is::<io::Error>() => {
                let refusals = self.refusals(cache, prefix) + 1;
                return cache.remember(self.refusals_name(cache, prefix), &refusals);
            }
            Err(reason) => {
                cache.count_uncached(task.kind, &format!("a preamble was refused: {reason}"));
                Metadata::refused(reason.to_string())
            }
        };
        // Reset the parse counts, so that neither this preamble nor a shorter one is rebuilt as
        // soon as a header changes.
        let should_reset = |other: &&Prefix| match metadata.refusal {
            None => prefix.text.starts_with(&other.text),
            Some(_) => other.text == prefix.text,
        };
        for other in self.prefixes.iter().filter(should_reset) {
            ParseHistory::forget(cache, self.record_name(cache, "parses", other));
        }
        let refusals =
            if metadata.refusal.is_some() { self.refusals(cache, prefix) + 1 } else { 0 };
        cache.remember(self.refusals_name(cache, prefix), &refusals);
        Payback::record_build(cache, self.record_name(cache, "payback", prefix));
        if borsh::to_vec(&metadata).and_then(|bytes| fs::write(&task.outputs[1], bytes)).is_ok() {
            let silent =
                Output { status: ExitStatus::default(), stdout: Vec::new(), stderr: Vec::new() };
            let is_local = self.pass.job.may_depend_on_checkout(cache, &observations);
            cache.store_result(task, &silent, &observations, cpu_time() - started, is_local);
        }
        for file in &task.outputs {
            let _ = fs::remove_file(file);
        }
    }

    /// `None` if the entry is damaged. The error says why this pass cannot use it, as a clause.
    fn load(
        &self,
        cache: &mut Cache,
        prefix: &Prefix,
        task: &Task,
        entry: &Entry,
    ) -> Option<Result<Box<Preamble>, String>> {
        let metadata: Metadata =
            borsh::from_slice(&fs::read(cache.stored_output(entry, 1)?).ok()?).ok()?;
        let observations = entry.observations();
        // In a plain pass the includers are already open and their guards are defined. So the
        // precompiled headers must neither include one of them nor mention its guard.
        let is_flag =
            |guard: &Vec<u8>| self.options.words().any(|word| word.as_bytes().contains_str(guard));
        let is_includer = |digest| prefix.includers.iter().any(|(_, includer)| *includer == digest);
        let mut headers = observations.conditions.iter().filter_map(Condition::data);
        let place = prefix.last_include();
        let place = place.map_or("the first line".into(), |place| place.as_bstr().to_string());
        if let Some(reason) = &metadata.refusal {
            return Some(Err(format!("the one up to {place} was refused: {reason}")));
        }
        let mut includers = prefix.includers.iter().map(|(path, _)| path);
        if let Some(path) = includers.find(|path| metadata.is_ruled_out_by(&self.pass, path)) {
            let path = path.display();
            return Some(Err(format!("'{path}' may need compiler state that is not saved")));
        }
        if prefix.guards.iter().any(|guard| metadata.words.has(guard) || is_flag(guard))
            || headers.any(|(digest, _)| is_includer(digest))
        {
            return Some(Err(format!("the headers up to {place} refer back to their includer")));
        }
        // Reading through a link in the scratch folder keeps the cache's own file out of the
        // pass's observations.
        let (stored, file) = (cache.stored_output(entry, 0)?, task.outputs[0].clone());
        let _ = fs::remove_file(&file);
        symlink(&stored, &file).ok()?;
        synthetic::write_beside(&file, prefix, &self.pass).ok()?;
        Some(Ok(Box::new(Preamble {
            id: Digest::of(stored.file_name()?.as_bytes()),
            file,
            prefix: prefix.clone(),
            time_saved: Duration::from_millis(metadata.parse_milliseconds),
            metadata,
            observations,
            unverified_symbols: Default::default(),
            why_not_longer: None,
        })))
    }

    /// Counts a parse of each prefix that is longer than `used`.
    pub(crate) fn record_parse(
        &self,
        cache: &mut Cache,
        observations: &Observations,
        used: Option<&Preamble>,
    ) {
        if let Some(preamble) = used {
            Payback::record_use(cache, self.record_name(cache, "payback", &preamble.prefix));
        }
        let covered = used.map_or(0, |preamble| preamble.observations.conditions.len());
        let is_used = |prefix: &Prefix| used.is_some_and(|it| it.prefix.text == prefix.text);
        let first = self.prefixes.iter().position(is_used).map_or(0, |at| at + 1);
        let conditions = &observations.conditions[..];
        let mut end = conditions.len();
        for prefix in self.prefixes[first..].iter().rev() {
            // A prefix ends where the next include is first looked for.
            let next = prefix.next.as_ref().map(|name| [b"/", &name[..]].concat());
            let is_next = |it: &Condition| {
                next.as_ref().is_some_and(|name| it.path().as_os_str().as_bytes().ends_with(name))
            };
            end = conditions[covered..end].iter().position(is_next).map_or(end, |at| covered + at);
            let is_included = |it: &&Condition| {
                let path = it.path().as_os_str();
                is_header(it) && prefix.includers.iter().all(|(includer, _)| includer != path)
            };
            let included = |part: Range<usize>| conditions[part].iter().filter(is_included);
            let total_bytes = header_bytes(included(0..end));
            if total_bytes >= MIN_HEADER_BYTES && included(covered..end).next().is_some() {
                let key = self.record_name(cache, "parses", prefix);
                let own = included(0..end).filter(|it| !self.pass.is_system_header(it.path()));
                let headers = own.cloned().collect();
                ParseHistory::record_parse(cache, key, self.source_id(), total_bytes, headers);
            }
        }
    }
}

/// The error says why a pass with these flags can have no preamble, as a clause.
fn check_flags(pass: &Pass, scope: PreambleScope, dumps_ir: bool) -> Result<(), String> {
    let mut forced_includes = pass.options.values(Meaning::ForcedInclude);
    let debug_info = pass.options.last_value(Meaning::DebugInfoKind);
    // OpenMP's first host pass runs no optimiser, so its output can be checked instead.
    let is_openmp_host =
        !pass.is_device() && !pass.is_cuda_or_hip() && pass.has(Meaning::SkipsLlvmPasses);
    let reason = if scope == PreambleScope::Off {
        "OFFCC_PREAMBLE is off"
    } else if !pass.offloads() {
        "the source has no device code"
    } else if let Some(flag) = pass.options.with(Meaning::NoPreamble).next() {
        return Err(format!("'{}' rules preambles out", flag.display()));
    } else if debug_info.is_some_and(|it| it == "unused-types") {
        "-fno-eliminate-unused-debug-types rules preambles out"
    } else if !dumps_ir && !is_openmp_host {
        "the pass cannot be paused to check its IR, as for an AMD GPU at -O0"
    } else if scope == PreambleScope::System
        && !forced_includes.all(|it| it.as_bytes().starts_with(b"__clang_"))
    {
        "-include names a header of yours, and only the toolchain's may be precompiled"
    } else {
        return Ok(());
    };
    Err(reason.into())
}

fn is_header(condition: &Condition) -> bool {
    condition.data().is_some() && !is_bitcode(condition.path())
}

fn header_bytes<'c>(conditions: impl IntoIterator<Item = &'c Condition>) -> u64 {
    let headers = conditions.into_iter().filter(|it| is_header(it));
    headers.filter_map(Condition::data).map(|(_, size)| size).sum()
}
