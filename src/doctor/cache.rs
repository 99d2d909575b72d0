//! The doctor's report on the cache: it observes a tool, stores its result, and replays that.

use std::process::Command;

use anyhow::Result;
use offcc_cache::{Cache, Task};
use offcc_exec::PrivateFolder;

use super::findings::{Findings, Kind};
use crate::{console, dispatch, environment};

const OTHER_FOLDER: &str = "set OFFCC_CACHE_DIR to a folder that you can write, with free space";

pub(super) fn check(findings: &mut Findings) -> Result<()> {
    if !dispatch::is_enabled()? {
        findings.add(Kind::Note, "OFFCC_CACHE or OFFCC_PLAIN turns it off");
        return Ok(());
    }
    let Some(mut cache) = dispatch::open()? else {
        findings.add(Kind::Problem, "there is no home folder to keep it in");
        findings.add(Kind::Fix, OTHER_FOLDER);
        return Ok(());
    };
    let (folder, limit) = (cache.config().folder.display(), cache.config().size_limit);
    findings.add(Kind::Found, format_args!("{folder}, for up to {}", console::size(limit)));

    // offcc is the one program that every machine has, and that is certain to be no script.
    let (offcc, args) = (environment::own_path()?, ["doctor", "--help"]);
    let private = PrivateFolder::create()?;
    let mut task = Task::new("doctor", private.path(), Vec::new());
    task.words = args.map(Into::into).into();
    let mut command = Command::new(offcc);
    command.args(args);
    let run = cache.observe(&task, command)?;
    if let Some(cause) = cache.why_unobserved() {
        findings.add(Kind::Problem, format_args!("tools cannot be observed: {cause}"));
        findings.add(Kind::Fix, Cache::OBSERVER_REMEDY);
        return Ok(());
    }
    if let Some(reason) = &run.observations.uncacheable {
        findings.add(Kind::Problem, format_args!("a test job cannot be cached: {reason}"));
        return Ok(());
    }
    if let Some(observer) = &run.observer {
        findings.add(Kind::Ok, format_args!("observes tools with {observer}"));
    }

    if cache.config().is_read_only {
        findings.add(Kind::Note, "OFFCC_CACHE=read stores nothing");
        return Ok(());
    }
    let failure = cache.store_uncounted(&task, &run.output, &run.observations, run.time, false);
    let failure = failure.or_else(|| match cache.find(&task) {
        Err(miss) => Some(format!("it misses: {}", cache.explain(&task, &miss))),
        Ok(entry) if cache.replay(&task, &entry).as_ref() == Some(&run.output) => None,
        Ok(_) => Some("it is replayed with another result".into()),
    });
    match failure {
        None => findings.add(Kind::Ok, "stores and replays a result"),
        Some(failure) => {
            findings.add(Kind::Problem, format_args!("a test job ran, but {failure}"));
            findings.add(Kind::Fix, OTHER_FOLDER);
        }
    }
    Ok(())
}
