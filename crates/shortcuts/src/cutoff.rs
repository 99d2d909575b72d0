//! The early cut-off: a pass shows its unoptimised code, and goes on only if that code is new.
//!
//! On a miss the output is that of one unbroken run of the compiler. Feeding bitcode to a second
//! run would lose language options such as the contraction of floating-point operations.

use std::ffi::OsString;
use std::path::Path;
use std::process::{ExitStatus, Output};
use std::time::Duration;
use std::{fs, io};

use bstr::ByteSlice;
use offcc_cache::{Cache, Digest, Evidence, Run, Task};

use crate::ir::{Counted, Ir};
use crate::pass::{Pass, is_bitcode, words};
use crate::rules;

/// Flags that act only before there is code, and so count only through it.
const FRONT_END_VALUED: [&str; 8] = [
    "-D",
    "-U",
    "-MT",
    "-dependency-file",
    "-fcuda-include-gpubinary",
    "-fopenmp-host-ir-file-path",
    "-include",
    "-mlink-builtin-bitcode",
];
const FRONT_END_STARTS: [&str; 6] =
    ["-D", "-U", "-MP", "-sys-header-deps", "-cuid=", "-fembed-offload-object="];
/// The folders for headers are such flags too, unless an assembler looks for its files in them.
const SEARCH_VALUED: [&str; 6] =
    ["-I", "-idirafter", "-internal-externc-isystem", "-internal-isystem", "-iquote", "-isystem"];
const SEARCH_STARTS: [&str; 2] = ["-I", "-isystem"];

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

/// Whether the code that `pass` shows says all that its back end depends on.
///
/// The order in which a value's uses were made steers the optimiser and is saved in bitcode, and only
/// an option puts it into the text. That option would change an output of text too.
pub(crate) fn is_possible(pass: &Pass) -> bool {
    pass.release().is_some_and(|it| it >= SHOWS_USE_LISTS) && !pass.order.has("-emit-llvm")
}

/// Whether a pragma of the user's may hide or show a warning of the back end, as the code would not tell.
pub(crate) fn may_have_pragmas(pass: &Pass, evidence: &Evidence) -> bool {
    let names_warning = |text: &[u8]| BACK_END_WARNINGS.iter().any(|name| text.contains_str(name));
    let files = evidence.data_files().map(|file| file.path());
    let mut own_files = files.filter(|it| !pass.is_toolchain_header(it) && !is_bitcode(it));
    let mut macros = pass.order.values("-D");
    own_files.any(|path| fs::read(path).is_ok_and(|text| names_warning(&text)))
        || macros.any(|definition| names_warning(definition.as_encoded_bytes()))
}

/// The flags that make `pass` write its code into `folder` before it optimises it. `None` where no
/// optimiser runs, or the flags would print as well.
pub(crate) fn showing_flags(pass: &Pass, folder: &Path) -> Option<Vec<OsString>> {
    let order = pass.order;
    let level = pass.settings.iter().rfind(|word| word.as_encoded_bytes().starts_with(b"-O"));
    let is_amdgcn = order.values("-triple").any(|it| it.as_encoded_bytes().starts_with(b"amdgcn"));
    let first_module_pass = match level.is_none_or(|level| level == "-O0") {
        false => "annotation2metadata",
        // AMD's code generator has a pass of this name too, which would print.
        true if is_amdgcn => return None,
        true => "always-inline",
    };
    let looks_on = |option: &std::ffi::OsStr| {
        ["print", "debug", "dump", "stats", "time-"]
            .iter()
            .any(|it| option.as_encoded_bytes().contains_str(it))
    };
    if order.find(&["-disable-llvm-passes", "-disable-llvm-optzns"]).is_some()
        || order.values("-mllvm").any(looks_on)
    {
        return None;
    }
    let directory = [words!["-ir-dump-directory="][0], folder.as_os_str()].join("".as_ref());
    let mut options = vec![format!("-print-before={first_module_pass}").into(), directory];
    options.extend(is_possible(pass).then(|| "-preserve-ll-uselistorder".into()));
    Some(options.into_iter().flat_map(|option| ["-mllvm".into(), option]).collect())
}

/// The work that is left when `pass` has produced `ir`.
pub(crate) fn back_end(pass: &Pass, ir: &Ir) -> Task {
    let source_folder = rules::uses_source_path(pass.order)
        && (pass.writes_ir() || !pass.is_device())
        || pass.is_device() && ir.has_constructors()
        || pass.order.find(&["-fsanitize"]).is_some();
    let code = ir.digest(Counted { locations: pass.writes_ir(), source_folder });
    let (mut valued, mut starts) = (FRONT_END_VALUED.to_vec(), FRONT_END_STARTS.to_vec());
    if !ir.has_assembly() {
        valued.extend(SEARCH_VALUED);
        starts.extend(SEARCH_STARTS);
    }
    let settings = pass.settings_without(&valued, &starts);
    let mut words = vec![pass.order.program.clone().into(), code.to_string().into()];
    words.extend(rules::counted_args(pass.order, &settings).chain(rules::preamble_setting()));
    Task {
        kind: if pass.is_device() { "device back end" } else { "host back end" },
        words,
        private: pass.order.private.clone(),
        outputs: vec![pass.output.into()],
        ..Task::default()
    }
}

/// Stores what `run` did after its checkpoint, at which it had printed `printed` bytes.
pub(crate) fn keep(cache: &mut Cache, pass: &Pass, back_end: &Task, run: &Run, printed: usize) {
    let Some((count, front_end_time)) = run.checkpoint else { return };
    let (before, after) = run.evidence.conditions.split_at(count);
    // Until its first source, the process is being loaded. Sanitizers read their lists twice.
    let loading = before.iter().take_while(|condition| condition.data().is_none()).count();
    let lists: Vec<_> = pass
        .settings
        .iter()
        .filter_map(|word| word.as_encoded_bytes().split_once_str("list="))
        .collect();
    let matters = |condition: &&offcc_cache::Condition| {
        condition.is_tool()
            || lists
                .iter()
                .any(|(_, path)| *path == condition.path().as_os_str().as_encoded_bytes())
    };
    let conditions =
        before[..loading].iter().chain(before[loading..].iter().filter(matters)).chain(after);
    let mut evidence =
        Evidence { conditions: conditions.cloned().collect(), flaw: run.evidence.flaw.clone() };
    let is_count = |line| printed > 0 && counts_warnings(line);
    if !run.output.stderr[printed..].lines().all(is_count) || !run.output.stdout.is_empty() {
        evidence.flaw = Some("its diagnostics point into the source".into());
    }
    let silent = Output { status: ExitStatus::default(), stdout: Vec::new(), stderr: Vec::new() };
    let time = run.time.saturating_sub(front_end_time);
    cache.keep(back_end, &silent, &evidence, time, rules::records_folder(pass.order));
}

/// After any warning, the last line counts them.
pub(crate) fn counts_warnings(line: &[u8]) -> bool {
    line.contains_str(" generated") && !line.contains_str(": ")
}

/// Clang writes the depfile last, so a pass that is cut off has none. It is the same as that of an
/// earlier pass with the same flags and headers.
pub(crate) struct Depfile<'a> {
    path: &'a Path,
    name: Digest,
}

impl<'a> Depfile<'a> {
    pub(crate) fn of(cache: &Cache, pass: &Pass<'a>, evidence: &Evidence) -> Option<Self> {
        let headers = evidence.data_files().filter(|file| file.path() != pass.source);
        let mut headers: Vec<_> = headers
            .map(|file| (file.path().as_os_str().as_encoded_bytes(), file.data().map(|it| it.0.0)))
            .collect();
        headers.sort();
        headers.dedup();
        let private = pass.order.private.as_os_str().as_encoded_bytes();
        let args = pass.order.args.iter().map(|arg| arg.as_encoded_bytes());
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
        let command = pass.command(pass.settings, &words!["-Eonly", "-w"], pass.source);
        let run = cache.observe(task, command, None)?;
        if !run.output.status.success() || !run.output.stderr.is_empty() {
            return Err(io::Error::other("preprocessing failed"));
        }
        self.remember(cache);
        Ok(Some(run))
    }
}

/// What a stored back end stands for.
pub(crate) struct Skipped {
    pub(crate) evidence: Evidence,
    pub(crate) time: Duration,
}

/// Writes the output of `back_end` if it is stored.
pub(crate) fn replay(cache: &mut Cache, back_end: &Task) -> Option<Skipped> {
    let entry = cache.find(back_end).ok()?;
    cache.replay(back_end, &entry)?;
    Some(Skipped { evidence: entry.evidence(), time: entry.time() })
}
