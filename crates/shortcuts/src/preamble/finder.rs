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
use super::build::{Builder, Facts};
use super::walk::{self, Prefix};
use crate::pass::{Pass, is_bitcode};

/// Changes when a release could not use another's preambles, or its notes about them.
const EDITION: &str = "preamble 4";
/// Less text than this parses sooner than a precompiled header loads.
const LEAST_BYTES: u64 = 100_000;
/// A smaller cache would evict one preamble to make room for the next.
const LEAST_CACHE_SIZE: u64 = 200_000_000;

/// How often a prefix has been parsed, and how long its headers are.
#[derive(BorshSerialize, BorshDeserialize)]
struct Demand {
    parses: u64,
    own_bytes: u64,
    /// The user's headers in it. While they keep changing, there is no demand.
    headers: Vec<Condition>,
}

impl Demand {
    fn recall(cache: &mut Cache, name: Digest) -> Option<Self> {
        let demand: Self = cache.recall(name)?;
        demand.headers.iter().all(|header| cache.holds(header)).then_some(demand)
    }
}

pub(crate) struct Finder<'a> {
    pass: Pass<'a>,
    /// What the tasks of all its preambles have in common.
    base_task: Task,
    /// The pass's own, without those that differ from source to source.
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
            // A pass forgets which constraints failed in its preamble, and the source may satisfy them.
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
        let mut words = vec![EDITION.into(), pass.job.program.clone().into(), pass.language.into()];
        words.extend(pass.key_words(&options));
        let base_task = Task {
            words,
            scratch: task.scratch.clone(),
            rules: Rules { uses_inodes: false, ..task.rules },
            ..task.part("preamble")
        };
        let prefixes = walk::prefixes(pass, scope);
        Some(Self { pass: pass.clone(), base_task, options, prefixes })
    }

    /// The longest preamble that is stored or now pays. While another process is building one, this
    /// pass does not wait: a plain parse ends sooner.
    pub(crate) fn prepare(&self, cache: &mut Cache, scratch: &Path) -> Option<Preamble> {
        let mut missing = Vec::new();
        let stored = self.prefixes.iter().rev().find_map(|prefix| {
            let task = self.task(prefix, scratch);
            let stored = cache.find(&task).ok().and_then(|it| self.load(cache, prefix, &task, &it));
            stored.unwrap_or_else(|| {
                missing.push((prefix, task));
                None
            })
        });
        let covered = stored.as_ref().map_or(0, |it| header_bytes(&it.observations.conditions));
        let preamble = self.build_if_it_pays(cache, &missing, covered, scratch).or(stored)?;
        // Under a private name, the cache's own file does not become a condition of the pass.
        symlink(&preamble.stored, &preamble.file).ok().map(|()| preamble)
    }

    /// `missing` starts with the longest. `covered` is how much text a stored preamble saves.
    fn build_if_it_pays(
        &self,
        cache: &mut Cache,
        missing: &[(&Prefix, Task)],
        covered: u64,
        scratch: &Path,
    ) -> Option<Preamble> {
        if cache.config().size_limit < LEAST_CACHE_SIZE {
            return None;
        }
        let at = missing.iter().position(|(prefix, _)| self.pays(cache, prefix, covered))?;
        let (prefix, task) = &missing[at];
        // One lock for all prefixes, or others would build the shorter ones meanwhile.
        let _lock = cache.try_lock(self.name(cache, "lock", &Prefix::default()))?;
        // Whoever had the lock last may have built this one, or a longer one.
        let is_wanted = self.pays(cache, prefix, covered)
            && missing[..=at].iter().all(|(_, task)| cache.find(task).is_err());
        is_wanted.then(|| self.build(cache, prefix, task, scratch))?;
        let entry = cache.find(task).ok()?;
        self.load(cache, prefix, task, &entry)?
    }

    fn task(&self, prefix: &Prefix, scratch: &Path) -> Task {
        let mut task = self.base_task.clone();
        task.words.push(OsString::from_vec(prefix.folder.clone().unwrap_or_default()));
        task.words.push(OsString::from_vec(prefix.text.clone()));
        task.outputs =
            vec![scratch.join("offcc-preamble.pch"), scratch.join("offcc-preamble.facts")];
        task
    }

    fn name(&self, cache: &Cache, purpose: &str, prefix: &Prefix) -> Digest {
        let words = self.task(prefix, Path::new("")).words;
        let name =
            Digest::of_parts(words.iter().map(|word| word.as_bytes()).chain([purpose.as_bytes()]));
        if prefix.folder.is_some() { cache.local_name(name) } else { name }
    }

    /// Each refusal for these flags and switches makes the next try wait four times as long.
    fn pays(&self, cache: &mut Cache, prefix: &Prefix, covered: u64) -> bool {
        Demand::recall(cache, self.name(cache, "parses", prefix)).is_some_and(|demand| {
            let avoidable = demand.parses * demand.own_bytes.saturating_sub(covered);
            avoidable >= demand.own_bytes << (2 * self.refusals(cache, prefix)).min(8)
        })
    }

    fn refusals(&self, cache: &Cache, prefix: &Prefix) -> u64 {
        cache.recall(self.name_of_refusals(cache, prefix)).unwrap_or(0)
    }

    fn name_of_refusals(&self, cache: &Cache, prefix: &Prefix) -> Digest {
        self.name(cache, "refusals", &Prefix { text: prefix.undoing(), ..Prefix::default() })
    }

    fn build(&self, cache: &mut Cache, prefix: &Prefix, task: &Task, scratch: &Path) {
        let (started, pass, options) = (Instant::now(), &self.pass, &self.options);
        let (observations, last_time) = Default::default();
        let mut builder =
            Builder { cache, pass, task, options, prefix, scratch, observations, last_time };
        let built = builder.build(&task.outputs[0]);
        let observations = builder.observations;
        let facts = built.unwrap_or_else(|reason| {
            let _ = fs::remove_file(&task.outputs[0]);
            cache.count_uncached(task.kind, &format!("a preamble was refused: {reason}"));
            Facts::refused(reason.to_string())
        });
        // Should it go out of date, neither it nor a part of it is built on first sight.
        let is_spent = |other: &&Prefix| match facts.refusal {
            None => prefix.text.starts_with(&other.text),
            Some(_) => other.text == prefix.text,
        };
        for other in self.prefixes.iter().filter(is_spent) {
            cache.remember(self.name(cache, "parses", other), &());
        }
        let refusals = if facts.refusal.is_some() { self.refusals(cache, prefix) + 1 } else { 0 };
        cache.remember(self.name_of_refusals(cache, prefix), &refusals);
        if borsh::to_vec(&facts).and_then(|bytes| fs::write(&task.outputs[1], bytes)).is_ok() {
            let silent =
                Output { status: ExitStatus::default(), stdout: Vec::new(), stderr: Vec::new() };
            let is_local = pass.job.may_depend_on_checkout(cache, &observations);
            cache.store_result(task, &silent, &observations, started.elapsed(), is_local);
        }
        task.outputs.iter().for_each(|file| drop(fs::remove_file(file)));
    }

    /// `None` if the entry is damaged, and `Some(None)` if it is of no use to this pass.
    fn load(
        &self,
        cache: &mut Cache,
        prefix: &Prefix,
        task: &Task,
        entry: &Entry,
    ) -> Option<Option<Preamble>> {
        let facts: Facts =
            borsh::from_slice(&fs::read(cache.stored_output(entry, 1)?).ok()?).ok()?;
        let observations = entry.observations();
        // In a plain pass, the includers have begun and their guards are defined.
        let is_flag =
            |guard: &Vec<u8>| self.options.words().any(|word| word.as_bytes().contains_str(guard));
        let is_includer = |digest| prefix.includers.iter().any(|(_, includer)| *includer == digest);
        if facts.refusal.is_some()
            || prefix.includers.iter().any(|(path, _)| facts.is_ruled_out_by(&self.pass, path))
            || prefix.guards.iter().any(|guard| facts.text.has(guard) || is_flag(guard))
            || observations
                .conditions
                .iter()
                .filter_map(Condition::data)
                .any(|(digest, _)| is_includer(digest))
        {
            return Some(None);
        }
        let stored = cache.stored_output(entry, 0)?;
        let note = Digest::of_parts([&b"accepted symbols"[..], stored.file_name()?.as_bytes()]);
        let time_saved = Duration::from_millis(facts.parse_milliseconds);
        Some(Some(Preamble {
            stored,
            file: task.outputs[0].clone(),
            prefix: prefix.clone(),
            facts,
            observations,
            note,
            suspects: Default::default(),
            time_saved,
        }))
    }

    /// Counts a parse of each prefix that is longer than `used`.
    pub(crate) fn note_parse(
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
            let own_bytes = header_bytes(included(0..end));
            if own_bytes >= LEAST_BYTES && included(covered..end).next().is_some() {
                let name = self.name(cache, "parses", prefix);
                let parses = 1 + Demand::recall(cache, name).map_or(0, |demand| demand.parses);
                let own = included(0..end).filter(|it| !self.pass.is_system_header(it.path()));
                let headers = own.cloned().collect();
                cache.remember(name, &Demand { parses, own_bytes, headers });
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
