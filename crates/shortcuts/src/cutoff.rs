//! The early cut-off: a pass dumps its unoptimised IR, and goes on only if that IR is new.
//!
//! On a miss the output is that of one unbroken run of the compiler. Feeding bitcode to a second
//! run would lose language options such as the contraction of floating-point operations.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Output};
use std::time::Duration;
use std::{fs, io};

use bstr::ByteSlice;
use offcc_cache::{Cache, Condition, Digest, Observations, Run, Task};
use offcc_cc1::Meaning;

use crate::ir::{DigestOptions, Ir};
use crate::pass::{Pass, is_bitcode, words};

/// The first release that can print use lists before it optimises.
const SHOWS_USE_LISTS: u32 = 22;
/// How a pragma, or a macro that makes one, names a warning that a back end gives.
const BACK_END_WARNINGS: [&str; 9] = [
    "attribute-warning",
    "backend-plugin",
    "frame-larger-than",
    "inline-asm",
    "misexpect",
    "pass-failed",
    "source-mgr",
    "Weverything",
    "(everything)",
];

/// Whether the IR that `pass` dumps says all that its back end depends on.
///
/// The order in which a value's uses were made steers the optimiser and is saved in bitcode, and only
/// an option puts it into the text. That option would change an output of text too.
pub(crate) fn is_possible(pass: &Pass) -> bool {
    pass.release().is_some_and(|it| it >= SHOWS_USE_LISTS) && !pass.has(Meaning::EmitsIrText)
}

/// Whether a pragma of the user's may hide or show a warning of the back end, which the IR would not show.
pub(crate) fn may_have_pragmas(pass: &Pass, observations: &Observations) -> bool {
    let names_warning = |text: &[u8]| BACK_END_WARNINGS.iter().any(|name| text.contains_str(name));
    let files = observations.data_files().map(|file| file.path());
    let mut own_files = files.filter(|it| !pass.is_toolchain_header(it) && !is_bitcode(it));
    let mut macros = pass.options.values(Meaning::Define);
    own_files.any(|path| fs::read(path).is_ok_and(|text| names_warning(&text)))
        || macros.any(|definition| names_warning(definition.as_encoded_bytes()))
}

/// How a pass is made to write its IR into a folder before it optimises it.
pub(crate) struct IrDump {
    pub(crate) flags: Vec<OsString>,
    pub(crate) folder: PathBuf,
}

impl IrDump {
    /// `None` where no optimiser runs, or the flags would print as well.
    pub(crate) fn of(pass: &Pass, folder: &Path) -> Option<Self> {
        let level = pass.options.last_value(Meaning::OptimizationLevel);
        let mut triples = pass.options.values(Meaning::Triple);
        let is_amdgcn = triples.any(|triple| triple.as_encoded_bytes().starts_with(b"amdgcn"));
        let first_module_pass = match level.is_none_or(|level| level == "0") {
            false => "annotation2metadata",
            // AMD's code generator has a pass of this name too, which would print.
            true if is_amdgcn => return None,
            true => "always-inline",
        };
        let reports_on_passes = |option: &OsStr| {
            let words = ["print", "debug", "dump", "stats", "time-"];
            words.iter().any(|word| option.as_encoded_bytes().contains_str(word))
        };
        if pass.has(Meaning::SkipsOptimizer)
            || pass.options.values(Meaning::LlvmOption).any(reports_on_passes)
        {
            return None;
        }
        let directory = OsString::from_iter(words!["-ir-dump-directory=", folder]);
        let mut options = vec![format!("-print-before={first_module_pass}").into(), directory];
        if is_possible(pass) {
            options.push("-preserve-ll-uselistorder".into());
        }
        let flags = options.into_iter().flat_map(|option| ["-mllvm".into(), option]).collect();
        Some(Self { flags, folder: folder.into() })
    }
}

/// The work that is left when `pass`, whose task is `whole`, has produced `ir`.
pub(crate) fn back_end(pass: &Pass, whole: &Task, ir: &Ir) -> Task {
    let source_folder = pass.uses_source_path() && (pass.writes_ir() || !pass.is_device())
        || pass.is_device() && ir.has_constructors()
        || pass.has(Meaning::Sanitizer);
    let code = ir.digest(DigestOptions { locations: pass.writes_ir(), source_folder });
    let mut options = pass.options.without(&[Meaning::FrontEndOnly]);
    if !ir.has_assembly() {
        options = options.without(&[Meaning::HeaderSearch]);
    }
    let mut words = vec![pass.job.program.clone().into(), code.to_string().into()];
    words.extend(pass.key_words(&options));
    words.extend(pass.job.cache_policy().key_extras.iter().map(OsString::from));
    let kind = if pass.is_device() { "device back end" } else { "host back end" };
    Task { words, outputs: vec![pass.output.into()], ..whole.part(kind) }
}

/// Stores what `run` did after its checkpoint, at which it had printed `printed` bytes.
pub(crate) fn store(cache: &mut Cache, pass: &Pass, back_end: &Task, run: &Run, printed: usize) {
    let Some(checkpoint) = run.checkpoint else { return };
    let (before, after) = run.observations.conditions.split_at(checkpoint.conditions);
    // Until its first source, the process is being loaded.
    let loading = before.iter().take_while(|condition| condition.data().is_none()).count();
    let (loading, front_end) = before.split_at(loading);
    // The back end may also depend on a file that one of its flags names and that was read early,
    // such as a sanitizer's ignore list.
    let is_named_by_flag = |path: &Path| {
        let value = [b"=", path.as_os_str().as_encoded_bytes()].concat();
        back_end.words.iter().any(|word| word.as_encoded_bytes().ends_with(&value))
    };
    let matters =
        |it: &&Condition| it.is_tool() || it.data().is_some() && is_named_by_flag(it.path());
    let conditions = loading.iter().chain(front_end.iter().filter(matters)).chain(after);
    let mut observations = Observations {
        conditions: conditions.cloned().collect(),
        uncacheable: run.observations.uncacheable.clone(),
    };
    let is_count = |line| printed > 0 && counts_warnings(line);
    if !run.output.stderr[printed..].lines().all(is_count) || !run.output.stdout.is_empty() {
        let reason = "the back end printed diagnostics, whose places an edit may move";
        observations.uncacheable = Some(reason.into());
    }
    let silent = Output { status: ExitStatus::default(), stdout: Vec::new(), stderr: Vec::new() };
    let time = run.time.saturating_sub(checkpoint.time);
    cache.store_result(back_end, &silent, &observations, time, pass.has(Meaning::RecordsFolder));
}

/// After any warning, the last line counts them.
pub(crate) fn counts_warnings(line: &[u8]) -> bool {
    line.contains_str(" generated") && !line.contains_str(": ")
}

/// Clang prints its count of warnings last, so a pass that is cut off has none. It is the same as
/// that of an earlier pass with the same flags and warnings, on whichever lines those were.
pub(crate) struct WarningCount {
    name: Digest,
    /// The length of the front end's diagnostics.
    printed: usize,
}

impl WarningCount {
    pub(crate) fn of(pass: &Pass, printed: &[u8]) -> Self {
        let flags = pass.key_words(&pass.options.without(&[Meaning::PerSource]));
        let flags = Vec::from_iter(flags.iter().map(|flag| flag.as_encoded_bytes()));
        // The margin before a source line is as wide as the line's number.
        let text = printed.iter().filter(|byte| !byte.is_ascii_digit() && **byte != b' ');
        let name = Digest::of_value(&("warning count", flags, Vec::from_iter(text)));
        Self { name, printed: printed.len() }
    }

    /// `stderr` is that of a compiler that ended by itself.
    pub(crate) fn remember(&self, cache: &Cache, stderr: &[u8]) {
        let rest = stderr.get(self.printed..).filter(|_| self.printed > 0);
        if let Some(rest) = rest.filter(|rest| rest.lines().all(counts_warnings)) {
            cache.remember(self.name, &rest);
        }
    }

    /// What the compiler would go on to print, if its back end is silent.
    pub(crate) fn recall(&self, cache: &Cache) -> Option<Vec<u8>> {
        if self.printed == 0 { Some(Vec::new()) } else { cache.recall(self.name) }
    }
}

/// Clang writes the depfile last, so a pass that is cut off has none. It is the same as that of an
/// earlier pass with the same flags and headers.
pub(crate) struct Depfile<'a> {
    path: &'a Path,
    name: Digest,
}

impl<'a> Depfile<'a> {
    pub(crate) fn of(cache: &Cache, pass: &Pass<'a>, observations: &Observations) -> Option<Self> {
        let headers = observations.data_files().filter(|file| file.path() != pass.source);
        let mut headers: Vec<_> = headers
            .map(|file| (file.path().as_os_str().as_encoded_bytes(), file.data().map(|it| it.0.0)))
            .collect();
        headers.sort();
        headers.dedup();
        let private = pass.job.private.as_os_str().as_encoded_bytes();
        let args = pass.job.args.iter().map(|arg| arg.as_encoded_bytes());
        let args: Vec<_> = args.filter(|arg| !arg.contains_str(private)).collect();
        let name = cache.local_name(Digest::of_value(&("depfile", args, headers)));
        Some(Self { path: pass.depfile?, name })
    }

    pub(crate) fn remember(&self, cache: &Cache) {
        if let Ok(text) = fs::read(self.path) {
            cache.remember(self.name, &text);
        }
    }

    /// Writes it from memory, or else by preprocessing the source.
    pub(crate) fn restore(
        &self,
        cache: &mut Cache,
        pass: &Pass,
        task: &Task,
    ) -> io::Result<Option<Run>> {
        if let Some(text) = cache.recall::<Vec<u8>>(self.name) {
            return fs::write(self.path, text).map(|()| None);
        }
        let command = pass.command_for(&words!["-Eonly", "-w"], &pass.options, pass.source);
        let run = cache.observe(task, command)?;
        if !run.output.status.success() || !run.output.stderr.is_empty() {
            return Err(io::Error::other("preprocessing failed"));
        }
        self.remember(cache);
        Ok(Some(run))
    }
}

/// What a stored back end stands for.
pub(crate) struct Replayed {
    pub(crate) observations: Observations,
    pub(crate) time: Duration,
}

/// Writes the output of `back_end` if it is stored, and took no less time than the `cost` of using it.
pub(crate) fn replay(cache: &mut Cache, back_end: &Task, cost: Duration) -> Option<Replayed> {
    let entry = cache.find(back_end).ok().filter(|entry| entry.time() >= cost)?;
    cache.replay(back_end, &entry)?;
    Some(Replayed { observations: entry.observations(), time: entry.time() })
}
