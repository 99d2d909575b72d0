//! The compiler driver: from a command line to a plan, and on to its outputs.

mod execute;
mod question;
pub(crate) mod verify;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::Result;
use offcc_exec::Runner;
use offcc_options::{Invocation, Look, Phase, expand_response_files};
use offcc_plan::{Actions, HostOrder, Offloading, Steps, Unplanned};
use offcc_toolchain::{Answer, Clang};

use crate::cache::explain;
use crate::compiler::Compiler;
use crate::console;
use crate::{dispatch, link, site};
use question::{ask, ask_for_any_source};

/// With one of these, Clang logs each of its jobs, and those of any Clang that a link runs.
const LOGGING_VARIABLES: [&str; 6] = [
    "CC_LOG_DIAGNOSTICS",
    "CC_PRINT_HEADERS",
    "CC_PRINT_HEADERS_FORMAT",
    "CC_PRINT_INTERNAL_STAT",
    "CC_PRINT_OPTIONS",
    "CC_PRINT_PROC_STAT",
];

#[derive(Clone, Copy, PartialEq)]
enum Goal {
    Build,
    /// Say which jobs the cache has, and run none.
    Explain,
}

pub(crate) fn run(compiler: &Compiler, args: &[OsString]) -> Result<()> {
    pursue(Goal::Build, compiler, args)
}

pub(crate) fn explain(compiler: &Compiler, args: &[OsString]) -> Result<()> {
    pursue(Goal::Explain, compiler, args)
}

fn pursue(goal: Goal, compiler: &Compiler, args: &[OsString]) -> Result<()> {
    let take_over = |args: &[OsString]| match goal {
        Goal::Build => Err(compiler.take_over(args)),
        Goal::Explain => {
            explain::say("not cached: offcc does not plan this command, so the compiler runs it")
        }
    };
    let args = [&compiler.mode, args].concat();
    // Only Clang splits response files by Windows' rules.
    if !compiler.is_clang || args.iter().any(|arg| arg == "--rsp-quoting=windows") {
        return take_over(&args);
    }
    let parse = |words: &[OsString]| Invocation::parse(words, compiler.clang.is_cxx());
    let expanded = expand_response_files(&args)?;
    let invocation = parse(&expanded)?;
    let args = if args.iter().any(names_a_pipe) { expanded } else { args };
    let (args, invocation) = crate::discover::complete(args, invocation, &compiler.clang)?;
    let hand_over = || take_over(&invocation.without_job_counts().unwrap_or(args));
    if invocation.is_question {
        return hand_over();
    }

    let offloads = offcc_plan::may_offload(&invocation);
    let links = invocation.last_phase() == Phase::Link && invocation.look <= Some(Look::Commands);
    let runtime_flags =
        if links { link::runtime_flags(&invocation, &compiler.clang)? } else { None };
    let result = match (&invocation.unplanned, runtime_flags) {
        (Some(cause), _) => Err(Unplanned(format!("'{}'", cause.display())).into()),
        (None, Some(flags)) => {
            drive(goal, &parse(&invocation.with_flags(&flags))?, &compiler.clang)
        }
        (None, None) if offloads && !invocation.inputs.is_empty() => {
            drive(goal, &invocation, &compiler.clang)
        }
        (None, None) => return hand_over(),
    };
    match result.map_err(anyhow::Error::downcast::<Unplanned>) {
        Ok(()) => Ok(()),
        Err(Err(error)) => Err(error),
        Err(Ok(cause)) => {
            if invocation.verbose {
                console::say(
                    "note",
                    format_args!("offcc does not plan {cause}; Clang runs this command"),
                );
            }
            hand_over()
        }
    }
}

/// Such a response file can be read only once, and we have done that.
fn names_a_pipe(arg: &OsString) -> bool {
    let path = arg.as_bytes().strip_prefix(b"@").map(OsStr::from_bytes);
    path.is_some_and(|path| fs::metadata(path).is_ok_and(|file| !file.is_file()))
}

/// Fails with [`Unplanned`] only before anything has been printed or written.
fn drive(goal: Goal, invocation: &Invocation, clang: &Clang) -> Result<()> {
    if let Some(name) = LOGGING_VARIABLES.iter().find(|name| env::var_os(name).is_some()) {
        return Err(Unplanned(format!("the log that {name} asks for")).into());
    }
    let builds = goal == Goal::Build && invocation.look.is_none();
    let runner = if builds { dispatch::runner } else { Runner::new }(invocation.max_jobs)?;
    let is_cached = builds && dispatch::is_enabled()?;
    let shared = if is_cached { ask_for_any_source(&runner, clang, invocation)? } else { None };
    let answer = shared.map_or_else(|| ask(&runner, clang, invocation.settings_query()), Ok)?;
    let offloading = Offloading::resolve(invocation, &answer)?;
    let actions = Actions::build(&offloading);
    let steps = Steps::bind(&actions);
    if invocation.look == Some(Look::Phases) && steps.is_err() {
        // As with Clang, an `-o` that names too many files is no obstacle yet.
        show(invocation, &answer, &actions.phases_text());
        return Ok(());
    }
    let steps = steps?;

    let host_answer = offcc_plan::needs_host_settings(&offloading)
        .then(|| ask(&runner, clang, invocation.host_settings_query()))
        .transpose()?;
    let host_settings = host_answer.as_ref().map(|answer| &answer.settings[..]);
    let site = site::survey(invocation, clang)?;
    let plan = |order| offcc_plan::plan_jobs(&steps, &answer.settings, host_settings, &site, order);

    let Some(look) = invocation.look else {
        let verifies = builds && site::is_switched_on("OFFCC_VERIFY");
        let first = plan(match verifies {
            _ if site::is_switched_on("OFFCC_PLAIN") => HostOrder::Plain,
            true => HostOrder::Verified,
            false => HostOrder::HostBesideDevice,
        })?;
        if goal == Goal::Explain {
            return explain::plan(&runner, &first);
        }
        if verifies && is_cached {
            verify::settings(&plan(HostOrder::Plain)?, &runner, clang, invocation, &site)?;
        }
        show(invocation, &answer, b"");
        return execute::run(&runner, &first, || plan(HostOrder::Plain), invocation.verbose);
    };
    let plain = plan(HostOrder::Plain)?;
    let text = match look {
        Look::Phases => actions.phases_text(),
        Look::Bindings => steps.bindings_text(&env::temp_dir()),
        Look::Commands => plain.script(script_prefix(&runner).as_os_str()),
    };
    show(invocation, &answer, &text);
    Ok(())
}

fn show(invocation: &Invocation, answer: &Answer, text: &[u8]) {
    let banner = if invocation.verbose { &answer.banner[..] } else { b"" };
    console::to_stderr(&[banner, &answer.diagnostics, text].concat());
}

/// The private folder will be gone when the commands are pasted, but its name is still unique.
fn script_prefix(runner: &Runner) -> PathBuf {
    let mut name = runner.temp_dir().file_name().unwrap_or_default().to_owned();
    name.push("-");
    env::temp_dir().join(name)
}
