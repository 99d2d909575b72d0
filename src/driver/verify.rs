//! The driver's part in `OFFCC_VERIFY`.

use std::ffi::{OsStr, OsString};

use anyhow::{Result, anyhow, bail};
use bstr::ByteSlice;
use offcc_exec::Runner;
use offcc_job::Plan;
use offcc_options::{Invocation, expand_response_files};
use offcc_plan::{Actions, HostOrder, Offloading, PlanningContext, Steps};
use offcc_toolchain::Clang;

use super::question::ask_afresh;
use crate::dispatch;

/// `offcc verify-outputs`, a step of our own plans. It prints and ends as its tool did.
pub(crate) fn outputs(args: &[OsString]) -> Result<()> {
    // The runner has put a long command into response files, and else `@` is the user's text.
    let is_long = args.first().is_some_and(|first| first.as_encoded_bytes().starts_with(b"@/"));
    let args = if is_long { expand_response_files(args)? } else { args.into() };
    dispatch::end_as(&offcc_shortcuts::verify_outputs(&args)?)
}

/// Fails if `plain`, which was planned from stored or shared settings, is not the plan for those
/// that Clang gives now for this very command.
pub(super) fn settings(
    plain: &Plan,
    runner: &Runner,
    clang: &Clang,
    invocation: &Invocation,
    site: &PlanningContext,
) -> Result<()> {
    let fresh_script = || {
        let plan = fresh_plan(runner, clang, invocation, site);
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
        "OFFCC_VERIFY: the cache gave Clang's settings with {}, but Clang now has {} there",
        ours.as_bstr(),
        fresh.as_bstr()
    )
}

fn fresh_plan(
    runner: &Runner,
    clang: &Clang,
    invocation: &Invocation,
    site: &PlanningContext,
) -> Result<Plan> {
    let answer = ask_afresh(runner, clang, invocation.settings_query())?;
    let offloading = Offloading::resolve(invocation, &answer)?;
    let actions = Actions::build(&offloading);
    let host_answer = offcc_plan::needs_host_settings(&offloading)
        .then(|| ask_afresh(runner, clang, invocation.host_settings_query()))
        .transpose()?;
    let host_settings = host_answer.as_ref().map(|answer| &answer.settings[..]);
    let steps = Steps::bind(&actions)?;
    Ok(offcc_plan::plan_jobs(&steps, &answer.settings, host_settings, site, HostOrder::Plain)?)
}
