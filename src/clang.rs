//! Clang's front end: from its command line to a plan of jobs, and on to their outputs.

mod context;
mod query;
mod suggest;
mod verify;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::Result;
use offcc_exec::Runner;
use offcc_options::{Invocation, Phase, PrintMode, expand_response_files};
use offcc_plan::{Actions, HostOrder, Offloading, Steps, Unplanned};
use offcc_toolchain::{Clang, QueryOutput, sdk_flags};

use crate::execute::{self, Goal};
use crate::{console, dispatch, environment, explain};
use query::{ask, ask_for_any_source};

/// With one of these, Clang logs each of its jobs, and those of any Clang that a link runs.
const LOGGING_VARIABLES: [&str; 6] = [
    "CC_LOG_DIAGNOSTICS",
    "CC_PRINT_HEADERS",
    "CC_PRINT_HEADERS_FORMAT",
    "CC_PRINT_INTERNAL_STAT",
    "CC_PRINT_OPTIONS",
    "CC_PRINT_PROC_STAT",
];

pub(crate) struct ClangDriver {
    pub(crate) clang: Clang,
    /// Goes before the user's arguments, to make a C compiler's name act as a C++ one.
    pub(crate) mode: Vec<OsString>,
}

impl ClangDriver {
    /// With `as_cxx`, it acts as `clang++` whatever the name of `clang`.
    pub(crate) fn new(clang: Clang, as_cxx: bool) -> Self {
        let needs_mode = as_cxx && !clang.is_cxx();
        let mode = Vec::from_iter(needs_mode.then(|| "--driver-mode=g++".into()));
        Self { clang, mode }
    }

    /// Plans and runs the command, or else hands it to Clang whole.
    pub(crate) fn run(&self, goal: Goal, args: &[OsString]) -> Result<()> {
        let clang = &self.clang;
        let args = [&self.mode, args].concat();
        // Only Clang splits response files by Windows' rules.
        if args.iter().any(|arg| arg == "--rsp-quoting=windows") {
            return goal.hand_over(clang.path(), &args);
        }
        let expanded = expand_response_files(&args)?;
        let invocation = Invocation::parse(&expanded, clang.is_cxx())?;
        let args = if args.iter().any(names_a_pipe) { expanded } else { args };
        let (args, invocation) = sdk_flags::add_to(args, invocation, clang)?;
        match self.run_if_it_offloads(goal, &invocation) {
            Ok(true) => return Ok(()),
            Ok(false) => {}
            Err(error) => {
                let cause = error.downcast::<Unplanned>()?;
                if invocation.verbose {
                    let note = format!("offcc does not plan {cause}; Clang runs this command");
                    console::say("note", note);
                }
            }
        }
        goal.hand_over(clang.path(), &invocation.without_job_counts().unwrap_or(args))
    }

    /// Clang's arguments, if the command neither offloads nor links.
    pub(crate) fn plain_compile(&self, args: &[OsString]) -> Option<Vec<OsString>> {
        if args.iter().any(names_a_pipe) {
            return None;
        }
        let args = [&self.mode, args].concat();
        let expanded = expand_response_files(&args).ok()?;
        let invocation = Invocation::parse(&expanded, self.clang.is_cxx()).ok()?;
        let is_plain = !invocation.may_offload() && invocation.last_phase() != Phase::Link;
        is_plain.then(|| invocation.without_job_counts().unwrap_or(args))
    }

    /// Returns whether the command has device code to compile or link, and so has been run.
    fn run_if_it_offloads(&self, goal: Goal, invocation: &Invocation) -> Result<bool> {
        if invocation.is_info_request {
            return Ok(false);
        }
        if let Some(flag) = &invocation.unplanned {
            return Err(Unplanned(format!("'{}'", flag.display())).into());
        }
        let links = invocation.last_phase() == Phase::Link
            && invocation.print_mode <= Some(PrintMode::Commands);
        if links && let Some(flags) = offcc_link::runtime_flags(invocation, &self.clang)? {
            let with_flags =
                Invocation::parse(&invocation.with_flags(&flags), self.clang.is_cxx())?;
            plan_and_run(goal, &with_flags, &self.clang)?;
        } else if invocation.may_offload() && !invocation.inputs.is_empty() {
            plan_and_run(goal, invocation, &self.clang)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}

/// Such a response file can be read only once, and we have done that.
fn names_a_pipe(arg: &OsString) -> bool {
    let path = arg.as_bytes().strip_prefix(b"@").map(OsStr::from_bytes);
    path.is_some_and(|path| fs::metadata(path).is_ok_and(|file| !file.is_file()))
}

/// After an error of type [`Unplanned`], Clang can still run the whole command.
fn plan_and_run(goal: Goal, invocation: &Invocation, clang: &Clang) -> Result<()> {
    if let Some(name) = LOGGING_VARIABLES.iter().find(|name| env::var_os(name).is_some()) {
        return Err(Unplanned(format!("the log that {name} asks for")).into());
    }
    let builds = goal == Goal::Build && invocation.print_mode.is_none();
    let runner = if builds { dispatch::runner } else { Runner::new }(invocation.max_jobs)?;
    let is_cached = builds && dispatch::is_enabled()?;
    let shared = if is_cached { ask_for_any_source(&runner, clang, invocation)? } else { None };
    let answer =
        shared.map_or_else(|| ask(&runner, clang, invocation, invocation.command_query()), Ok)?;
    let offloading = Offloading::resolve(invocation, &answer)?;
    let actions = Actions::build(&offloading);
    let steps = Steps::bind(&actions);
    if invocation.print_mode == Some(PrintMode::Phases) && steps.is_err() {
        // As with Clang, an `-o` that names too many files is no obstacle yet.
        show(invocation, &answer, &actions.phases_text());
        return Ok(());
    }
    let steps = steps?;

    let host_answer = offcc_plan::needs_host_commands(&offloading)
        .then(|| ask(&runner, clang, invocation, invocation.host_command_query()))
        .transpose()?;
    let host_commands = host_answer.as_ref().map(|answer| &answer.commands[..]);
    let uses_keys = is_cached || goal == Goal::Explain;
    let context = context::gather(invocation, clang, uses_keys)?;
    let plan =
        |order| offcc_plan::plan_jobs(&steps, &answer.commands, host_commands, &context, order);

    let Some(print_mode) = invocation.print_mode else {
        let verifies = builds && environment::is_switched_on("OFFCC_VERIFY");
        let first = plan(if environment::is_switched_on("OFFCC_PLAIN") {
            HostOrder::Plain
        } else if verifies {
            HostOrder::Verified
        } else {
            HostOrder::HostBesideDevice
        })?;
        if goal == Goal::Explain {
            return explain::plan(&runner, &first);
        }
        if verifies && is_cached {
            verify::compare_with_fresh_plan(
                &plan(HostOrder::Plain)?,
                &runner,
                clang,
                invocation,
                &context,
            )?;
        }
        show(invocation, &answer, b"");
        return execute::run(&runner, &first, || plan(HostOrder::Plain), invocation.verbose);
    };
    let plain = plan(HostOrder::Plain)?;
    let text = match print_mode {
        PrintMode::Phases => actions.phases_text(),
        PrintMode::Bindings => steps.bindings_text(&env::temp_dir()),
        PrintMode::Commands => plain.script(script_prefix(&runner).as_os_str()),
    };
    show(invocation, &answer, &text);
    Ok(())
}

fn show(invocation: &Invocation, answer: &QueryOutput, text: &[u8]) {
    let banner = if invocation.verbose { &answer.banner[..] } else { b"" };
    console::to_stderr(&[banner, &answer.diagnostics, text].concat());
}

/// The private folder will be gone when the commands are pasted, but its name is still unique.
fn script_prefix(runner: &Runner) -> PathBuf {
    let mut name = runner.temp_dir().file_name().unwrap_or_default().to_owned();
    name.push("-");
    env::temp_dir().join(name)
}
