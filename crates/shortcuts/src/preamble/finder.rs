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
use offcc_cache::{Cache, Condition, Digest, Entry, Evidence, Rules, Task};

use super::Preamble;
use super::build::{Builder, Facts};
use super::walk::{self, Prefix};
use crate::pass::{Pass, is_bitcode};
use crate::rules;

/// Which headers may be precompiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    All,
    /// Those that are not found beside their includer or through `-I` or `-iquote`.
    System,
    Off,
}

/// Changes when a release could not use another's preambles, or its notes about them.
const EDITION: &str = "preamble 4";
/// Less text than this parses sooner than a precompiled header loads.
const LEAST_BYTES: u64 = 100_000;
/// A smaller cache would evict one preamble to make room for the next.
const LEAST_CACHE_SIZE: u64 = 200_000_000;

/// Starts of flags that give the compiler more state to lose, change what it saves, or hide from which
/// file a diagnostic comes.
const OBSTACLES: [&str; 12] = [
    "-fallow-pch-",
    "-fdelayed-template-parsing",
    "-fdiagnostics-format",
    "-fexperimental-new-constant-interpreter",
    "-fgpu-defer-diag",
    "-fmax-tokens",
    "-fno-show-source-location",
    "-foffload-implicit-host-device-templates",
    "-fopenacc",
    "-fpch-",
    "-hipstdpar",
    "-pch-through-",
];

const PER_FILE_VALUED: [&str; 8] = [
    "-MT",
    "-dependency-file",
    "-dumpdir",
    "-dwarf-debug-flags",
    "-fcuda-include-gpubinary",
    "-fopenmp-host-ir-file-path",
    "-main-file-name",
    "-record-command-line",
];
const PER_FILE_STARTS: [&str; 3] = ["-MP", "-cuid=", "-fembed-offload-object="];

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
    pass: &'a Pass<'a>,
    rules: Rules,
    settings: Vec<OsString>,
    prefixes: Vec<Prefix>,
}

impl<'a> Finder<'a> {
    /// `None` if the pass can have no preamble. `shows_code` says whether its code can be checked.
    pub(crate) fn new(
        pass: &'a Pass<'a>,
        task: &Task,
        scope: Scope,
        shows_code: bool,
    ) -> Option<Self> {
        // Full debug information has entries for `using` declarations only as they are parsed.
        let level = pass
            .settings
            .iter()
            .rev()
            .find_map(|word| word.as_bytes().strip_prefix(b"-debug-info-kind="));
        let has_user_header =
            || pass.order.values("-include").any(|name| !name.as_bytes().starts_with(b"__clang_"));
        // A pass forgets which constraints failed in its preamble, and the source may satisfy them.
        let scope = if scope == Scope::All && pass.has_concepts() { Scope::System } else { scope };
        let is_possible = level.is_none_or(|level| level.starts_with(b"line-"))
            && (shows_code
                || !pass.is_device()
                    && !pass.is_cuda_or_hip()
                    && pass.order.has("-disable-llvm-passes"))
            && pass.offloads()
            && pass.order.find(&OBSTACLES).is_none()
            && (scope == Scope::All || scope == Scope::System && !has_user_header());
        is_possible.then(|| Self {
            pass,
            rules: Rules { uses_inodes: false, ..task.rules },
            settings: pass.settings_without(&PER_FILE_VALUED, &PER_FILE_STARTS),
            prefixes: walk::prefixes(pass, scope),
        })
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
        let covered = stored.as_ref().map_or(0, |it| header_bytes(&it.evidence.conditions));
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
        if cache.settings().size_limit < LEAST_CACHE_SIZE {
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
        let mut words =
            vec![EDITION.into(), self.pass.order.program.clone().into(), self.pass.language.into()];
        words.extend(rules::counted_args(self.pass.order, &self.settings));
        words.extend(
            [prefix.folder.clone().unwrap_or_default(), prefix.text.clone()]
                .map(OsString::from_vec),
        );
        let outputs =
            ["offcc-preamble.pch", "offcc-preamble.facts"].map(|name| scratch.join(name)).into();
        let private = self.pass.order.private.clone();
        Task { kind: "preamble", words, private, outputs, rules: self.rules, ..Task::default() }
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
        let (started, pass, settings) = (Instant::now(), self.pass, &self.settings[..]);
        let (evidence, last_time) = Default::default();
        let mut builder =
            Builder { cache, pass, task, settings, prefix, scratch, evidence, last_time };
        let built = builder.build(&task.outputs[0]);
        let evidence = builder.evidence;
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
            let is_local = rules::is_local(cache, pass.order, &evidence, false);
            cache.keep(task, &silent, &evidence, started.elapsed(), is_local);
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
        let evidence = entry.evidence();
        // In a plain pass, the includers have begun and their guards are defined.
        let is_flag =
            |guard: &Vec<u8>| self.settings.iter().any(|word| word.as_bytes().contains_str(guard));
        let is_includer = |digest| prefix.includers.iter().any(|(_, includer)| *includer == digest);
        if facts.refusal.is_some()
            || prefix.includers.iter().any(|(path, _)| facts.is_ruled_out_by(self.pass, path))
            || prefix.guards.iter().any(|guard| facts.text.has(guard) || is_flag(guard))
            || evidence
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
            evidence,
            note,
            suspects: Default::default(),
            time_saved,
        }))
    }

    /// Counts a parse of each prefix that is longer than `used`.
    pub(crate) fn note_parse(
        &self,
        cache: &mut Cache,
        evidence: &Evidence,
        used: Option<&Preamble>,
    ) {
        let covered = used.map_or(0, |preamble| preamble.evidence.conditions.len());
        let is_used = |prefix: &Prefix| used.is_some_and(|it| it.prefix.text == prefix.text);
        let first = self.prefixes.iter().position(is_used).map_or(0, |at| at + 1);
        let conditions = &evidence.conditions[..];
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
