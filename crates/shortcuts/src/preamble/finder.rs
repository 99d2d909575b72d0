//! Chooses a pass's preamble, and builds one once parsing has cost as much as it would save.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{ExitStatus, Output};
use std::time::{Duration, Instant};

use borsh::{BorshDeserialize, BorshSerialize};
use bstr::ByteSlice;
use offcc_cache::{Cache, Condition, Digest, Entry, Evidence, Rules, Task};

use super::Preamble;
use super::build::{Builder, Facts, is_bitcode};
use super::walk::{self, Prefix};
use crate::pass::Pass;
use crate::rules;

/// Which headers may be precompiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    All,
    /// Those that are not found beside their includer or through `-I` or `-iquote`.
    System,
    Off,
}

/// Less text than this parses sooner than a precompiled header loads.
const LEAST_BYTES: u64 = 100_000;
/// A smaller cache would evict one preamble to make room for the next.
const LEAST_CACHE_SIZE: u64 = 200_000_000;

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

/// How much parsing a prefix would have saved so far.
#[derive(BorshSerialize, BorshDeserialize)]
struct Demand {
    avoidable_bytes: u64,
    own_bytes: u64,
    /// The user's headers in it. While they keep changing, there is no demand.
    headers: Vec<Condition>,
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
        let is_possible = level.is_none_or(|level| level.starts_with(b"line-"))
            && (shows_code
                || !pass.is_device()
                    && !pass.is_cuda_or_hip()
                    && pass.order.has("-disable-llvm-passes"))
            && !pass.order.has("-foffload-implicit-host-device-templates")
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
        let mut may_build = cache.settings().size_limit >= LEAST_CACHE_SIZE;
        let mut missing = Vec::new();
        self.prefixes.iter().rev().find_map(|prefix| {
            let task = self.task(prefix, scratch);
            match cache.find(&task).map(|entry| self.load(cache, prefix, &task, &entry)) {
                Ok(Some(stored)) => return stored,
                Ok(None) => {}
                Err(_) => missing.push(task.clone()),
            }
            if !may_build || !self.pays(cache, prefix) {
                return None;
            }
            may_build = false;
            // One lock for all prefixes, or others would build the shorter ones meanwhile.
            let _lock = cache.try_lock(self.name(cache, "lock", &Prefix::default()))?;
            // Whoever had the lock last may have built this one, or a longer one.
            let is_wanted =
                self.pays(cache, prefix) && missing.iter().all(|it| cache.find(it).is_err());
            is_wanted.then(|| self.build(cache, prefix, &task, scratch))?;
            let entry = cache.find(&task).ok()?;
            self.load(cache, prefix, &task, &entry)?
        })
    }

    fn task(&self, prefix: &Prefix, scratch: &Path) -> Task {
        let mut words = vec![
            "preamble".into(),
            self.pass.order.program.clone().into(),
            self.pass.language.into(),
        ];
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

    /// Each refusal for these flags makes the next try wait four times as long.
    fn pays(&self, cache: &mut Cache, prefix: &Prefix) -> bool {
        cache.recall::<Demand>(self.name(cache, "demand", prefix)).is_some_and(|demand| {
            demand.avoidable_bytes >= demand.own_bytes << (2 * self.refusals(cache)).min(8)
                && demand.headers.iter().all(|header| cache.holds(header))
        })
    }

    fn refusals(&self, cache: &Cache) -> u64 {
        cache.recall(self.name(cache, "refusals", &Prefix::default())).unwrap_or(0)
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
            Facts { refusal: Some(reason.to_string()), ..Facts::default() }
        });
        // What other prefixes would have saved was counted without this one.
        let is_spent = |other: &&Prefix| facts.refusal.is_none() || other.text == prefix.text;
        for other in self.prefixes.iter().filter(is_spent) {
            cache.remember(self.name(cache, "demand", other), &());
        }
        let refusals = if facts.refusal.is_some() { self.refusals(cache) + 1 } else { 0 };
        cache.remember(self.name(cache, "refusals", &Prefix::default()), &refusals);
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
        // Under a private name, the cache's own file does not become a condition of the pass.
        let file = task.outputs[0].clone();
        symlink(&stored, &file).ok()?;
        let note = Digest::of_parts([&b"accepted symbols"[..], stored.file_name()?.as_bytes()]);
        let time_saved = Duration::from_millis(facts.parse_milliseconds);
        Some(Some(Preamble {
            file,
            prefix: prefix.clone(),
            facts,
            evidence,
            note,
            suspects: Default::default(),
            time_saved,
        }))
    }

    /// Adds what a pass has just parsed to the demand for each prefix that is longer than `used`.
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
            let includers: HashSet<_> =
                prefix.includers.iter().map(|(path, _)| path.as_path()).collect();
            let headers = |part: &[Condition]| -> Vec<Condition> {
                let is_header = |it: &&Condition| {
                    it.data().is_some() && !is_bitcode(it.path()) && !includers.contains(it.path())
                };
                part.iter().filter(is_header).cloned().collect()
            };
            let bytes = |part: &[Condition]| {
                part.iter().filter_map(Condition::data).map(|(_, size)| size).sum::<u64>()
            };
            let (mut all, parsed) =
                (headers(&conditions[..end]), bytes(&headers(&conditions[covered..end])));
            let own_bytes = bytes(&all);
            if own_bytes >= LEAST_BYTES && parsed > 0 {
                let name = self.name(cache, "demand", prefix);
                let earlier = cache
                    .recall::<Demand>(name)
                    .filter(|it| it.headers.iter().all(|header| cache.holds(header)));
                let avoidable_bytes = parsed + earlier.map_or(0, |demand| demand.avoidable_bytes);
                self.retain_own(&mut all);
                cache.remember(name, &Demand { avoidable_bytes, own_bytes, headers: all });
            }
        }
    }

    fn retain_own(&self, headers: &mut Vec<Condition>) {
        let system = Vec::from_iter(self.pass.system_folders());
        let is_system =
            |path: &[u8]| system.iter().any(|folder| path.starts_with(folder.as_bytes()));
        headers.retain(|header| !is_system(header.path().as_os_str().as_bytes()));
    }
}
