//! `offcc report`: where the time and the memory of a traced build went.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use offcc_cli::{commands, is_help};
use offcc_job::Role;
use serde_json::Value;

use super::{COMMAND, LINK_WRAPPER};
use crate::console::size;

const ROWS: usize = 10;

/// Times are in microseconds.
struct Span<'a> {
    name: &'a str,
    category: &'a str,
    process: u64,
    start: u64,
    length: u64,
    args: &'a Value,
}

pub(crate) fn run(args: &[OsString]) -> Result<()> {
    // Any other single argument is the file, even if it starts with a dash.
    let text = match args {
        [path] if !is_help(args) => of_file(path.as_ref())
            .with_context(|| format!("cannot read the trace '{}'", path.display()))?,
        [_] => return offcc_cli::parse(commands::report(), args, &mut io::stdout()).map(drop),
        _ => bail!("expected one file after 'report'"),
    };
    Ok(io::stdout().write_all(text.as_bytes())?)
}

fn of_file(path: &Path) -> Result<String> {
    let events: Vec<Value> = serde_json::from_slice(&fs::read(path)?)?;
    let (processes, jobs): (Vec<_>, Vec<_>) = (events.iter().filter_map(Span::of))
        .partition(|span| [COMMAND, LINK_WRAPPER].contains(&span.category));
    ensure!(!processes.is_empty(), "it contains no offcc commands");
    let start = processes.iter().map(|it| it.start).min().unwrap_or(0);
    let end = processes.iter().map(Span::end).max().unwrap_or(0);
    let commands = processes.iter().filter(|it| it.category == COMMAND).count();
    let mut text = format!("Commands: {commands}, over {}\n", seconds(end - start));
    text += &table("Slowest files (the sum of their jobs)", by_file(&processes, &jobs), ROWS);

    // Skip `offcc link-wrapper` jobs, because the jobs inside them have their own events.
    let jobs = Vec::from_iter(jobs.iter().filter(|job| job.category != Role::Link.name()));
    let passes = jobs.iter().map(|job| (job.name.to_owned(), job.length));
    text += &table("Slowest passes", passes.collect(), ROWS);
    let targets =
        jobs.iter().filter_map(|job| Some((job.args["target"].as_str()?.into(), job.length)));
    text += &table("Time per architecture", sums(targets), usize::MAX);
    Ok(text + &memory(&jobs) + &cache(&jobs) + &workers(&jobs))
}

impl<'a> Span<'a> {
    fn of(event: &'a Value) -> Option<Self> {
        Some(Self {
            name: event["name"].as_str()?,
            category: event["cat"].as_str()?,
            process: event["pid"].as_u64()?,
            start: event["ts"].as_u64()?,
            length: event["dur"].as_u64()?,
            args: &event["args"],
        })
    }

    fn end(&self) -> u64 {
        self.start.saturating_add(self.length)
    }

    fn number(&self, name: &str) -> u64 {
        self.args[name].as_u64().unwrap_or(0)
    }
}

/// Sums the time for each source, by its full path, since names may repeat across folders.
fn by_file(processes: &[Span], jobs: &[Span]) -> Vec<(String, u64)> {
    let folders: HashMap<_, _> =
        processes.iter().map(|it| (it.process, it.args["folder"].as_str().unwrap_or(""))).collect();
    let here = env::current_dir().unwrap_or_default();
    sums(jobs.iter().filter_map(|job| {
        let path = Path::new(folders.get(&job.process)?).join(job.args["file"].as_str()?);
        let path = PathBuf::from_iter(path.strip_prefix(&here).unwrap_or(&path));
        Some((path.display().to_string(), job.length))
    }))
}

fn sums(times: impl Iterator<Item = (String, u64)>) -> Vec<(String, u64)> {
    let mut sums = BTreeMap::<_, u64>::new();
    for (name, time) in times {
        let sum = sums.entry(name).or_default();
        *sum = sum.saturating_add(time);
    }
    sums.into_iter().collect()
}

fn table(title: &str, mut rows: Vec<(String, u64)>, most: usize) -> String {
    rows.sort_by_key(|(_, time)| Reverse(*time));
    let lines = rows.iter().take(most).map(|(name, time)| row(&seconds(*time), name));
    if rows.is_empty() { String::new() } else { format!("\n{title}\n{}", String::from_iter(lines)) }
}

fn memory(jobs: &[&Span]) -> String {
    let peak = |job: &Span| job.number("peak_memory");
    let Some(largest) = jobs.iter().filter(|job| peak(job) > 0).max_by_key(|job| peak(job)) else {
        return String::new();
    };
    let mut changes = BTreeSet::new();
    for (index, job) in jobs.iter().enumerate() {
        changes.extend([
            (job.start, i128::from(peak(job)), index),
            (job.end(), -i128::from(peak(job)), index),
        ]);
    }
    let (mut level, mut highest) = (0, 0);
    for (_, change, _) in changes {
        level += change;
        highest = level.max(highest);
    }
    let together = u64::try_from(highest).unwrap_or(u64::MAX);
    let mut text = format!("\nPeak memory\n{}", row(&size(peak(largest)), largest.name));
    text += &row(&size(together), "at most, for the jobs that ran together");
    for job in jobs.iter().filter(|job| job.args["outcome"] == "retried") {
        text += &row(&size(peak(job)), &format!("{}, when it was killed", job.name));
    }
    text
}

fn cache(jobs: &[&Span]) -> String {
    let count_and_saving = |verdict: &str| {
        let jobs = jobs.iter().filter(|job| job.args["cache"] == verdict);
        let saved = jobs.clone().map(|job| job.number("saved_ms")).fold(0, u64::saturating_add);
        (jobs.count(), seconds(saved.saturating_mul(1000)))
    };
    let [(hits, by_hits), (misses, by_shortcuts), (unused, _)] =
        ["hit", "miss", "unused"].map(count_and_saving);
    format!("\nSaved by the cache (hits: {hits}, misses: {misses}, not cached: {unused})\n")
        + &row(&by_hits, "by hits")
        + &row(&by_shortcuts, "by preambles and early cut-offs, in misses")
}

fn workers(jobs: &[&Span]) -> String {
    let times = jobs.iter().filter_map(|job| {
        let remote = &job.args["remote"];
        let name = Some(remote["worker"].as_str()?).filter(|name| !name.is_empty());
        Some((name.unwrap_or("unnamed").into(), remote["run_us"].as_u64()?))
    });
    table("Busiest remote workers", sums(times), ROWS)
}

fn row(amount: &str, name: &str) -> String {
    format!("{amount:>11}  {}\n", name.replace(char::is_control, "?"))
}

fn seconds(microseconds: u64) -> String {
    format!("{:.2} s", microseconds as f64 / 1e6)
}
