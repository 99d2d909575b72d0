//! `OFFCC_VERIFY` for the cached answer of `clang -###`.

use std::ffi::OsStr;

use anyhow::{Result, anyhow, bail};
use bstr::ByteSlice;
use offcc_exec::Runner;
use offcc_job::Plan;
use offcc_options::Invocation;
use offcc_plan::{Actions, HostOrder, Offloading, PlanningContext, Steps};
use offcc_toolchain::Clang;

use super::query::ask_afresh;

/// Fails if `plain`, which was planned from stored or shared settings, is not the plan for those
/// that Clang gives now for this very command.
pub(super) fn compare_with_fresh_plan(
    plain: &Plan,
    runner: &Runner,
    clang: &Clang,
    invocation: &Invocation,
    context: &PlanningContext,
) -> Result<()> {
    let fresh_script = || {
        let plan = fresh_plan(runner, clang, invocation, context);
        plan.map(|plan| plan.script(OsStr::new("")))
            .map_err(|error| anyhow!("OFFCC_VERIFY: cannot plan without the cache: {error:#}"))
    };
    let (ours, fresh) = (plain.script(OsStr::new("")), fresh_script()?);
    if ours == fresh {
        return Ok(());
    }
    // Some words hold a random name, and a second answer shows which.
    let again = fresh_script()?;
    let [ours, fresh, again] =
        [&ours, &fresh, &again].map(|it| Vec::from_iter(it.fields_with(char::is_whitespace)));
    let differs = |&at: &usize| ours.get(at) != fresh.get(at) && fresh.get(at) == again.get(at);
    let Some(at) = (0..ours.len().max(fresh.len())).find(differs) else { return Ok(()) };
    let [ours, fresh] = [&ours, &fresh].map(|words| words.get(at).copied().unwrap_or(b"nothing"));
    bail!(
        "OFFCC_VERIFY: the cached answer of 'clang -###' has {}, but Clang now has {} there",
        ours.as_bstr(),
        fresh.as_bstr()
    )
}

fn fresh_plan(
    runner: &Runner,
    clang: &Clang,
    invocation: &Invocation,
    context: &PlanningContext,
) -> Result<Plan> {
    let answer = ask_afresh(runner, clang, invocation.command_query())?;
    let offloading = Offloading::resolve(invocation, &answer)?;
    let actions = Actions::build(&offloading);
    let host_answer = offcc_plan::needs_host_commands(&offloading)
        .then(|| ask_afresh(runner, clang, invocation.host_command_query()))
        .transpose()?;
    let host_commands = host_answer.as_ref().map(|answer| &answer.commands[..]);
    let steps = Steps::bind(&actions)?;
    Ok(offcc_plan::plan_jobs(&steps, &answer.commands, host_commands, context, HostOrder::Plain)?)
}
