//! nvcc's front end: from its command line to a plan of jobs, and on to their outputs.

mod history;
mod search;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use offcc_exec::{Interrupted, JobFailed, Runner};
use offcc_nvcc::{
    Diagnostics, Fallback, Invocation, Listing, Mismatch, Order, Planned, PlanningContext,
    Unplanned,
};

use crate::console::{self, Reported};
use crate::execute::{self, Goal};
use crate::{dispatch, environment, explain};
use history::History;
pub(crate) use search::{find, is_nvcc};

pub(crate) struct NvccDriver {
    pub(crate) nvcc: PathBuf,
}

impl NvccDriver {
    /// Plans and runs the command, or else hands it to nvcc whole.
    pub(crate) fn run(&self, goal: Goal, args: &[OsString]) -> Result<()> {
        let invocation = Invocation::parse(args);
        if !invocation.is_info_request {
            let Err(error) = self.plan_and_run(goal, &invocation, args) else { return Ok(()) };
            let cause = error.downcast::<Unplanned>()?;
            if invocation.verbose || goal == Goal::Explain {
                console::say(
                    "note",
                    format!("offcc does not plan {cause}; nvcc runs this command"),
                );
            }
            if let Some(mut cache) = dispatch::open_if_enabled()?.filter(|_| goal == Goal::Build) {
                cache.count_uncached("nvcc", &format!("offcc does not plan {cause}"));
            }
        }
        goal.hand_over(&self.nvcc, args)
    }

    /// After an error of type [`Unplanned`], nothing has been printed.
    fn plan_and_run(&self, goal: Goal, invocation: &Invocation, args: &[OsString]) -> Result<()> {
        invocation.unplanned.clone().map_or(Ok(()), Err)?;
        let builds = goal == Goal::Build;
        let history = History::open()?;
        let context = PlanningContext {
            offcc: environment::own_path()?,
            ptxas_threads: environment::ptxas_threads()?,
            verifies: builds && environment::is_switched_on("OFFCC_VERIFY"),
            last_module_id: &|source| history.module_id(source),
        };
        let runner = if builds { dispatch::runner } else { Runner::new }(invocation.max_jobs)?;
        let listing = self.ask(&runner, invocation, context.verifies)?;
        let mut order = if environment::is_switched_on("OFFCC_PLAIN") {
            Order::PLAIN
        } else {
            let host_beside_devices = !history.host_must_wait(args);
            Order { guesses_module_ids: true, host_beside_devices, is_plain: false }
        };
        loop {
            let planned = offcc_nvcc::plan(invocation, &listing, &context, order)?;
            if !builds {
                return explain::plan(&runner, &planned.plan);
            }
            match run_plan(&runner, &planned, &listing, &history, invocation)? {
                None => return Ok(()),
                Some(Fallback::HandOver(cause)) => return Err(cause.into()),
                Some(Fallback::Replan(slower)) => order = slower,
            }
            if !order.host_beside_devices {
                history.note_that_host_must_wait(args);
            }
        }
    }

    fn ask(&self, runner: &Runner, invocation: &Invocation, verifies: bool) -> Result<Listing> {
        let query = &offcc_nvcc::query(&self.nvcc, invocation);
        let output = runner.ask(query)?;
        if !output.status.success() || !output.stdout.is_empty() {
            return Err(Unplanned::new("a command for which nvcc gives no listing").into());
        }
        let listing = Listing::of(invocation, &output.stderr)?;
        if verifies {
            let mut command = Command::new(&query.command.program);
            command.args(query.command.args.iter().map(|arg| arg.resolve(&|_, _| PathBuf::new())));
            command.envs(query.command.variables.clone());
            let fresh = Listing::of(invocation, &runner.capture(command)?.stderr);
            ensure!(
                fresh.is_ok_and(|fresh| fresh == listing),
                "OFFCC_VERIFY: the cached answer of 'nvcc --dryrun' is not the one that nvcc gives now"
            );
        }
        Ok(listing)
    }
}

/// `offcc nvcc-step`.
pub(crate) fn run_helper(args: &[OsString]) -> Result<()> {
    offcc_nvcc::run_helper(args).map_err(|error| match error.is::<Mismatch>() {
        true => Reported { exit_code: Mismatch::EXIT_CODE }.into(),
        false => error,
    })
}

/// Returns what to do instead if a check failed. Output is held back until that is known.
fn run_plan(
    runner: &Runner,
    planned: &Planned,
    listing: &Listing,
    history: &History,
    invocation: &Invocation,
) -> Result<Option<Fallback>> {
    let (mut diagnostics, mut stdout) = (Diagnostics::new(runner.temp_dir()), Vec::new());
    let mut needs_stdin = false;
    let result = runner.run(&planned.plan, &mut |report| {
        needs_stdin |= execute::failed_to_open_stdin(&report);
        diagnostics.add(&planned.plan.jobs()[report.job], report.stderr, report.succeeded);
        match planned.module_id_jobs.get(&report.job) {
            Some(source) => history.note_module_id(source, report.stdout),
            None => stdout.extend(report.stdout),
        }
    });
    let hand_over = |reason| Ok(Some(Fallback::HandOver(Unplanned::new(reason))));
    let mut exit_code = None;
    if let Err(error) = &result {
        match error.downcast_ref::<JobFailed>() {
            Some(_) if needs_stdin => return hand_over("a source that includes standard input"),
            Some(failure) => {
                exit_code = failure.exit_code.and_then(|code| u8::try_from(code).ok());
                if let Some(fallback) = exit_code.and_then(|it| planned.fallback(failure.job, it)) {
                    return Ok(Some(fallback));
                }
                exit_code = exit_code.map(|it| if invocation.has_threads { u8::MAX } else { it });
            }
            None if error.is::<Interrupted>() => {}
            // nvcc has its own words and status for this, and may even succeed.
            None => return hand_over("a command whose files it cannot write"),
        }
    }
    let commands = if invocation.verbose { &listing.verbose_text[..] } else { b"" };
    console::to_stderr(&[&listing.warnings, commands, &diagnostics.text].concat());
    io::stdout().write_all(&stdout).context("cannot write to standard output")?;
    match exit_code {
        // nvcc adds nothing to a tool's own errors, and ends with its status.
        Some(exit_code) => Err(Reported { exit_code }.into()),
        None => result.map(|()| None),
    }
}
