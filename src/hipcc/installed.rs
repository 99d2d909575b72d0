//! `offcc /path/to/hipcc`: asks that hipcc for its Clang command, and plans that.
//!
//! Releases of hipcc add different flags, so offcc's own translation would give another result.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bstr::ByteSlice;
use offcc_cache::environment_digest;
use offcc_exec::Runner;
use offcc_job::{Arg, CachePolicy, Command, Job, Policy, Role, Subject};
use offcc_toolchain::{Clang, QueryOutput, jobs};

use crate::clang::ClangDriver;
use crate::execute::Goal;
use crate::{console, dispatch};

const VERBOSITY: &str = "HIPCC_VERBOSE";
const DRY_RUN: &str = "-###";

pub(crate) struct InstalledHipcc {
    pub(crate) path: PathBuf,
}

impl InstalledHipcc {
    pub(crate) fn run(&self, goal: Goal, args: &[OsString]) -> Result<()> {
        let command = if may_ask(args) { self.clang_command(goal, args)? } else { None };
        match command {
            Some((clang, words)) => ClangDriver::new(clang, false).run(goal, &words),
            None => goal.hand_over(&self.path, args),
        }
    }

    /// `None` unless Clang, given this command by offcc, lists the jobs that it lists under hipcc.
    /// That shows that no quote was misread, and that hipcc sets no variable that matters.
    fn clang_command(
        &self,
        goal: Goal,
        args: &[OsString],
    ) -> Result<Option<(Clang, Vec<OsString>)>> {
        let runner = if goal == Goal::Build { dispatch::runner } else { Runner::new }(None)?;
        let under_hipcc = runner.ask(&query(&self.path, args))?;
        let (said, line) = under_hipcc.stdout.split_once_str("hipcc-cmd: ").unwrap_or_default();
        let words = split_command(line).filter(|_| under_hipcc.status.success());
        let Some((program, words)) = words.as_deref().and_then(<[_]>::split_first) else {
            return Ok(None);
        };
        let Some(clang) = Clang::at(program).ok().filter(Clang::is_clang) else { return Ok(None) };
        let command = Command::new(clang.path(), words.iter().map(Arg::text).collect());
        let Some(dry_run) = words.iter().position(|word| word == DRY_RUN) else { return Ok(None) };
        let alone = runner.ask(&jobs::query(command))?;
        let [theirs, ours] = [&under_hipcc, &alone].map(|it| QueryOutput::parse(&it.stderr));
        let agrees =
            alone.status.success() && !ours.commands.is_empty() && theirs.commands == ours.commands;
        let warnings = alone.stderr.lines().next().and_then(|it| under_hipcc.stderr.find(it));
        let Some(length) = warnings.filter(|_| agrees) else { return Ok(None) };
        // hipcc prints its own warnings before it starts Clang.
        io::stdout().write_all(said).and_then(|()| io::stdout().flush())?;
        console::to_stderr(&under_hipcc.stderr[..length]);
        Ok(Some((clang, [&words[..dry_run], &words[dry_run + 1..]].concat())))
    }
}

fn may_ask(args: &[OsString]) -> bool {
    // ROCm 5's hipcc unpacks these into a folder that it removes when it ends.
    let is_unpacked = |arg: &[u8]| {
        ["@", "-Wl,@"].iter().any(|start| arg.starts_with_str(start))
            || [".a", ".lo"].iter().any(|end| arg.ends_with_str(end))
    };
    let is_query = |arg: &[u8]| arg.starts_with(b"--hipcc-verbose") || arg == DRY_RUN.as_bytes();
    env::var_os(VERBOSITY).is_none_or(|it| it.is_empty() || it == "0")
        && !args.is_empty()
        && !args.iter().any(|arg| is_unpacked(arg.as_bytes()) || is_query(arg.as_bytes()))
}

/// The job that makes hipcc print its command, and Clang its jobs.
fn query(hipcc: &Path, args: &[OsString]) -> Job {
    let names_arch = |arg: &OsString| {
        ["--offload-arch=", "--amdgpu-target="].iter().any(|it| arg.as_bytes().starts_with_str(it))
    };
    let has_archs = args.iter().any(names_arch) || env::var_os("HCC_AMDGPU_TARGET").is_some();
    let asks_machine = !has_archs || args.iter().any(|it| it.as_bytes().ends_with(b"native"));
    let cache = CachePolicy {
        // hipcc's shell expands any variable.
        key_extras: vec![format!("environment {}", environment_digest())],
        // It may start any program, since the key has every variable.
        child_programs: vec![String::new()],
        uncacheable: asks_machine.then(|| "it asks for this machine's processors".into()),
        probes_for_presence: true,
        depends_on_folder: true,
        ..CachePolicy::default()
    };
    let words = [Arg::text(DRY_RUN)].into_iter().chain(args.iter().map(Arg::text));
    let mut command = Command::new(hipcc, words.collect());
    command.variables.push((VERBOSITY.into(), "1".into()));
    let policy = Policy { cache: Some(cache), ..Policy::default() };
    Job { policy, ..Job::new(Subject::new(Role::Query, "asking hipcc"), command) }
}

/// `None` if more lines follow, or if hipcc's shell would do more than split this one.
fn split_command(text: &[u8]) -> Option<Vec<OsString>> {
    let line = text.trim_ascii_end();
    let mut bytes = line.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            _ if b"\n$`;&|<>()*?[~#".contains(byte) => return None,
            _ => {}
        }
    }
    Some(shlex::bytes::split(line)?.iter().map(|word| OsStr::from_bytes(word).into()).collect())
}
