//! Chooses a pass's preamble, and builds one once parsing has cost as much as it would save.

use std::ffi::OsString;
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{ExitStatus, Output};
use std::time::{Duration, Instant};

use borsh::{BorshDeserialize, BorshSerialize};
use bstr::ByteSlice;
use offcc_cache::{Cache, Condition, Digest, Entry, Observations, Rules, Task};
use offcc_cc1::{Args, Meaning};
use offcc_job::PreambleScope;

use super::Preamble;
use super::build::{self, Metadata};
use super::compiler::Compiler;
use super::prefix::{self, Prefix};
use crate::pass::{Pass, is_bitcode};

/// Part of every preamble's cache key. Change it when stored preambles or their records become
/// incompatible.
const FORMAT_VERSION: &str = "preamble 4";
/// Headers smaller than this are parsed faster than a precompiled header is loaded.
const MIN_HEADER_BYTES: u64 = 100_000;
/// A smaller cache would evict one preamble to make room for the next.
const MIN_CACHE_SIZE: u64 = 200_000_000;

/// How often a prefix has been parsed, and the total size of its headers.
#[derive(BorshSerialize, BorshDeserialize)]
struct ParseHistory {
    parses: u64,
    total_bytes: u64,
    /// The user's headers in the prefix. An edit to one of them starts the count again.
    headers: Vec<Condition>,
}

impl ParseHistory {
    fn recall(cache: &mut Cache, key: Digest) -> Option<Self> {
        let history: Self = cache.recall(key)?;
        history.headers.iter().all(|header| cache.holds(header)).then_some(history)
    }
}

/// What a cache entry for a prefix holds.
enum Stored {
    Usable(Box<Preamble>),
    /// A refusal, or a preamble that this source cannot use.
    Unusable,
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
    /// `None` if the pass can have no preamble. `dumps_ir` says whether its IR can be checked.
    pub(crate) fn new(
        pass: &Pass<'a>,
        task: &Task,
        mut scope: PreambleScope,
        dumps_ir: bool,
    ) -> Option<Self> {
        if scope == PreambleScope::All && pass.has_concepts() {
            // Clang does not save which constraints failed (`SatisfactionCache`), and the source
            // may go on to satisfy them.
            scope = PreambleScope::System;
        }
        let mut forced_includes = pass.options.values(Meaning::ForcedInclude);
        let is_in_scope = match scope {
            PreambleScope::All => true,
            PreambleScope::System => {
                forced_includes.all(|it| it.as_bytes().starts_with(b"__clang_"))
            }
            PreambleScope::Off => false,
        };
        // Full debug information has entries for `using` declarations only as they are parsed.
        let debug_info = pass.options.last_value(Meaning::DebugInfoKind);
        let has_full_debug_info = debug_info.is_some_and(|it| !it.as_bytes().starts_with(b"line-"));
        // OpenMP's first host pass runs no optimiser, so its output can be checked instead.
        let is_openmp_host =
            !pass.is_device() && !pass.is_cuda_or_hip() && pass.has(Meaning::SkipsLlvmPasses);
        let is_possible = is_in_scope
            && pass.offloads()
            && (dumps_ir || is_openmp_host)
            && !has_full_debug_info
            && !pass.has(Meaning::NoPreamble);
        if !is_possible {
            return None;
        }
        let options = pass.options.without(&[Meaning::PerSource]);
        let mut words =
            vec![FORMAT_VERSION.into(), pass.job.program.clone().into(), pass.language.into()];
        words.extend(pass.key_words(&options));
        let base_task = Task {
            words,
            scratch: task.scratch.clone(),
            rules: Rules { uses_inodes: false, ..task.rules },
            ..task.part("preamble")
        };
        let prefixes = prefix::prefixes(pass, scope);
        Some(Self { pass: pass.clone(), base_task, options, prefixes })
    }

    /// The longest preamble that is stored or is now worth building. If another process is building
    /// one, this pass does not wait, because a plain parse ends sooner.
    pub(crate) fn prepare(&self, cache: &mut Cache, scratch: &Path) -> Option<Preamble> {
        let mut missing = Vec::new();
        let mut stored = None;
        for prefix in self.prefixes.iter().rev() {
            let task = self.task(prefix, scratch);
            let entry = cache.find(&task).ok();
            match entry.and_then(|entry| self.load(cache, prefix, &task, &entry)) {
                Some(Stored::Usable(preamble)) => {
                    stored = Some(*preamble);
                    break;
                }
                Some(Stored::Unusable) => {}
                None => missing.push((prefix, task)),
            }
        }
        let covered = stored.as_ref().map_or(0, |it| header_bytes(&it.observations.conditions));
        let preamble = self.build_if_worthwhile(cache, &missing, covered, scratch).or(stored)?;
        // Reading through a link in `scratch` keeps the cache's own file out of the pass's
        // observations.
        symlink(&preamble.stored, &preamble.file).ok().map(|()| preamble)
    }

    /// Builds the longest of the `missing` prefixes that is worth it; they are sorted longest
    /// first. `covered` is the size of the headers that a stored preamble already holds.
    fn build_if_worthwhile(
        &self,
        cache: &mut Cache,
        missing: &[(&Prefix, Task)],
        covered: u64,
        scratch: &Path,
    ) -> Option<Preamble> {
        if cache.config().size_limit < MIN_CACHE_SIZE {
            return None;
        }
        let at = missing
            .iter()
            .position(|(prefix, _)| self.is_worth_building(cache, prefix, covered))?;
        let (prefix, task) = &missing[at];
        // One lock for all prefixes, or others would build the shorter ones meanwhile.
        let _lock = cache.try_lock(self.key(cache, "lock", &Prefix::default()))?;
        // Whoever had the lock last may have built this one, or a longer one.
        let is_wanted = self.is_worth_building(cache, prefix, covered)
            && missing[..=at].iter().all(|(_, task)| cache.find(task).is_err());
        if !is_wanted {
            return None;
        }
        self.build(cache, prefix, task, scratch);
        let entry = cache.find(task).ok()?;
        match self.load(cache, prefix, task, &entry)? {
            Stored::Usable(preamble) => Some(*preamble),
            Stored::Unusable => None,
        }
    }

    fn task(&self, prefix: &Prefix, scratch: &Path) -> Task {
        let mut task = self.base_task.clone();
        task.words.push(OsString::from_vec(prefix.folder.clone().unwrap_or_default()));
        task.words.push(OsString::from_vec(prefix.text.clone()));
        task.outputs =
            vec![scratch.join("offcc-preamble.pch"), scratch.join("offcc-preamble.facts")];
        task
    }

    /// The cache key of a record or lock that belongs to `prefix`.
    fn key(&self, cache: &Cache, purpose: &str, prefix: &Prefix) -> Digest {
        let words = self.task(prefix, Path::new("")).words;
        let key =
            Digest::of_parts(words.iter().map(|word| word.as_bytes()).chain([purpose.as_bytes()]));
        if prefix.folder.is_some() { cache.local_name(key) } else { key }
    }

    /// Whether the parses that a preamble would have saved add up to the size of its headers. Each
    /// refusal for these flags and leading macros multiplies that threshold by four.
    fn is_worth_building(&self, cache: &mut Cache, prefix: &Prefix, covered: u64) -> bool {
        ParseHistory::recall(cache, self.key(cache, "parses", prefix)).is_some_and(|history| {
            let avoidable = history.parses * history.total_bytes.saturating_sub(covered);
            avoidable >= history.total_bytes << (2 * self.refusals(cache, prefix)).min(8)
        })
    }

    fn refusals(&self, cache: &Cache, prefix: &Prefix) -> u64 {
        cache.recall(self.refusals_key(cache, prefix)).unwrap_or(0)
    }

    fn refusals_key(&self, cache: &Cache, prefix: &Prefix) -> Digest {
        self.key(cache, "refusals", &Prefix { text: prefix.undef_lines(), ..Prefix::default() })
    }

    fn build(&self, cache: &mut Cache, prefix: &Prefix, task: &Task, scratch: &Path) {
        let started = Instant::now();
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
        let metadata = built.unwrap_or_else(|reason| {
            let _ = fs::remove_file(&task.outputs[0]);
            cache.count_uncached(task.kind, &format!("a preamble was refused: {reason}"));
            Metadata::refused(reason.to_string())
        });
        // Reset the parse counts, so that neither this preamble nor a shorter one is rebuilt as
        // soon as a header changes.
        let should_reset = |other: &&Prefix| match metadata.refusal {
            None => prefix.text.starts_with(&other.text),
            Some(_) => other.text == prefix.text,
        };
        for other in self.prefixes.iter().filter(should_reset) {
            // An empty record does not parse as a `ParseHistory`, so it counts as none.
            cache.remember(self.key(cache, "parses", other), &());
        }
        let refusals =
            if metadata.refusal.is_some() { self.refusals(cache, prefix) + 1 } else { 0 };
        cache.remember(self.refusals_key(cache, prefix), &refusals);
        if borsh::to_vec(&metadata).and_then(|bytes| fs::write(&task.outputs[1], bytes)).is_ok() {
            let silent =
                Output { status: ExitStatus::default(), stdout: Vec::new(), stderr: Vec::new() };
            let is_local = self.pass.job.may_depend_on_checkout(cache, &observations);
            cache.store_result(task, &silent, &observations, started.elapsed(), is_local);
        }
        for file in &task.outputs {
            let _ = fs::remove_file(file);
        }
    }

    /// `None` if the entry is damaged.
    fn load(
        &self,
        cache: &mut Cache,
        prefix: &Prefix,
        task: &Task,
        entry: &Entry,
    ) -> Option<Stored> {
        let metadata: Metadata =
            borsh::from_slice(&fs::read(cache.stored_output(entry, 1)?).ok()?).ok()?;
        let observations = entry.observations();
        // In a plain pass the includers are already open and their guards are defined. So the
        // precompiled headers must neither include one of them nor mention its guard.
        let is_flag =
            |guard: &Vec<u8>| self.options.words().any(|word| word.as_bytes().contains_str(guard));
        let is_includer = |digest| prefix.includers.iter().any(|(_, includer)| *includer == digest);
        let mut headers = observations.conditions.iter().filter_map(Condition::data);
        if metadata.refusal.is_some()
            || prefix.includers.iter().any(|(path, _)| metadata.is_ruled_out_by(&self.pass, path))
            || prefix.guards.iter().any(|guard| metadata.words.has(guard) || is_flag(guard))
            || headers.any(|(digest, _)| is_includer(digest))
        {
            return Some(Stored::Unusable);
        }
        let stored = cache.stored_output(entry, 0)?;
        let allowed_symbols_key =
            Digest::of_parts([&b"accepted symbols"[..], stored.file_name()?.as_bytes()]);
        let time_saved = Duration::from_millis(metadata.parse_milliseconds);
        Some(Stored::Usable(Box::new(Preamble {
            stored,
            file: task.outputs[0].clone(),
            prefix: prefix.clone(),
            metadata,
            observations,
            allowed_symbols_key,
            unverified_symbols: Default::default(),
            time_saved,
        })))
    }

    /// Counts a parse of each prefix that is longer than `used`.
    pub(crate) fn record_parse(
        &self,
        cache: &mut Cache,
        observations: &Observations,
        used: Option<&Preamble>,
    ) {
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
                let key = self.key(cache, "parses", prefix);
                let parses =
                    1 + ParseHistory::recall(cache, key).map_or(0, |history| history.parses);
                let own = included(0..end).filter(|it| !self.pass.is_system_header(it.path()));
                let headers = own.cloned().collect();
                cache.remember(key, &ParseHistory { parses, total_bytes, headers });
            }
        }
    }
}

fn is_header(condition: &Condition) -> bool {
    condition.data().is_some() && !is_bitcode(condition.path())
}

fn header_bytes<'c>(conditions: impl IntoIterator<Item = &'c Condition>) -> u64 {
    let headers = conditions.into_iter().filter(|it| is_header(it));
    headers.filter_map(Condition::data).map(|(_, size)| size).sum()
}
