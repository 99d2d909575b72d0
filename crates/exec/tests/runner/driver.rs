//! The program under test: this binary, acting as a tiny driver when `PLAN_FILE` is set.
//!
//! Each line of the file is one job, `LABEL WORD... : SCRIPT`, and a line `---` starts another plan.
//! The words become the script's arguments:
//!
//! | Word | Meaning |
//! |---|---|
//! | `>tmp=NAME`, `>out=PATH`, `>inplace=PATH`, `>stdout=NAME` | writes a new artifact |
//! | `<NAME` | reads the latest artifact of that name |
//! | `<generated=NAME` | reads a new artifact that holds its own name |
//! | `text=TEXT`, `long` | a plain argument; one that is too long for `exec` |
//! | `stdin`, `cost=N`, `program=PATH`, `capture` | no argument, but says how the job runs |
//!
//! Reports go to the driver's output, and their labels to the file `reports`.

use std::collections::HashMap;
use std::env;
use std::fs::{self, File};
use std::io::{self, Write};
use std::process::{self, Command, Output};

use anyhow::Result;
use offcc_exec::{Call, Dispatch, Interrupted, JobFailed, Report, Runner, Start};
use offcc_job::{Arg, Artifact, ArtifactId, Job, Plan, Role, Subject};

/// Shell functions for the scripts. `await` gives up after 20 s, so that a fault is not a hang.
const PRELUDE: &str = r#"
await() { n=0; until eval "$1"; do n=$((n+1)); [ $n -lt 2000 ] || exit 99; sleep 0.01; done; }
meet() { touch "$0.here"; for other; do await "[ -e $other.here ]"; done; }
hang() { echo $$ > "$0.new"; mv "$0.new" "$0.pid"; exec sleep 30; }
at_most() {
    mkdir -p busy; touch "busy/$0"; sleep 0.05; limit=$1; set -- busy/*; rm "busy/$0"
    [ $# -le $limit ] || { echo "$# at once: $*" >&2; exit 98; }
}
"#;

// Runs before the test harness, which would add threads and print to standard output.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = drive_if_asked;

extern "C" fn drive_if_asked() {
    let Some(file) = env::var_os("PLAN_FILE") else { return };
    let Err(error) = drive(&fs::read_to_string(file).unwrap()) else { process::exit(0) };
    if let Some(interrupted) = error.downcast_ref::<Interrupted>() {
        interrupted.reraise();
    }
    if let Some(failed) = error.downcast_ref::<JobFailed>() {
        eprint!("job {}: ", failed.job);
    }
    eprintln!("{error:#}");
    process::exit(1);
}

fn drive(text: &str) -> Result<()> {
    let mut runner = Runner::new(env::var("MAX_JOBS").ok().map(|jobs| jobs.parse().unwrap()))?;
    if env::var_os("WORKERS").is_some() {
        runner.set_dispatch(Box::new(Workers));
    }
    for lines in text.split("---\n") {
        let mut builder = Builder::default();
        builder.plan.fails_in_order = env::var_os("IN_ORDER").is_some();
        for line in lines.lines().filter(|line| !line.trim().is_empty()) {
            let job = builder.job(line);
            if line.contains(" capture ") {
                capture(&runner, &job)?;
            } else {
                builder.plan.add_job(job);
            }
        }
        let result = runner.run(&builder.plan, &mut |report| print(&builder.plan, report));
        if env::var_os("KEEP_GOING").is_none() {
            result?;
        }
    }
    Ok(())
}

/// Gives each script a worker's socket as its standard input. A reply is standard error.
struct Workers;

impl Dispatch for Workers {
    fn start(&self, call: Call<'_>) -> Start {
        Start::Worker { command: call.command(), request: Vec::new() }
    }

    fn finish(&self, _: &Job, reply: &[u8]) -> Option<Output> {
        Some(Output { status: Default::default(), stdout: Vec::new(), stderr: reply.into() })
    }
}

fn capture(runner: &Runner, job: &Job) -> Result<()> {
    let mut command = Command::new(&job.command.program);
    command.args(job.command.args.iter().map(|arg| arg.resolve(&|_, _| unreachable!())));
    command.env("FROM_CALLER", "kept");
    let output = runner.capture(command)?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|text| text.escape_ascii());
    println!("{}, [{stdout}], [{stderr}]", output.status);
    Ok(())
}

fn print(plan: &Plan, report: Report) {
    let job = &plan.jobs()[report.job];
    assert_eq!((report.subject, report.command.len()), (&job.subject, job.command.args.len() + 1));
    io::stdout().write_all(report.stdout).unwrap();
    io::stdout().flush().unwrap();
    io::stderr().write_all(report.stderr).unwrap();
    let entry = format!("{}{} ", report.subject, if report.succeeded { "" } else { "!" });
    let mut log = File::options().append(true).create(true).open("reports").unwrap();
    log.write_all(entry.as_bytes()).unwrap();
}

#[derive(Default)]
struct Builder {
    plan: Plan,
    names: HashMap<String, ArtifactId>,
}

impl Builder {
    fn job(&mut self, line: &str) -> Job {
        let (words, script) = line.split_once(" : ").unwrap_or((line, ""));
        let mut words = words.split_whitespace();
        let label = words.next().unwrap();
        let args = ["-c", &format!("{PRELUDE}{script}"), label].map(Arg::text);
        let mut job = Job::new(
            Subject::new(Role::Link, label),
            offcc_job::Command::new("/bin/sh", args.into()),
        );
        for word in words {
            match word.split_once('=').unwrap_or((word, "")) {
                ("capture", _) => {}
                ("cost", cost) => job.cost = cost.parse().unwrap(),
                ("program", path) => job.command = offcc_job::Command::new(path, Vec::new()),
                ("stdin", _) => job.command.stdin = Some(self.plan.add_artifact(Artifact::Stdin)),
                ("text", text) => job.command.args.push(Arg::text(text)),
                ("long", _) => job.command.args.push(Arg::text("x".repeat(3 << 20))),
                (kind, name) => job.command.args.push(self.artifact(kind, name)),
            }
        }
        job
    }

    fn artifact(&mut self, kind: &str, name: &str) -> Arg {
        let id = match kind {
            ">tmp" => self.plan.add_temporary(name),
            ">out" => self.plan.add_artifact(Artifact::Output(name.into())),
            ">inplace" => self.plan.add_artifact(Artifact::OutputInPlace(name.into())),
            ">stdout" => self.plan.add_artifact(Artifact::Stdout),
            "<generated" => self.plan.add_generated(name, name.into()),
            _ => return Arg::Reads(self.names[kind.strip_prefix('<').unwrap()]),
        };
        self.names.insert(name.to_owned(), id);
        if kind.starts_with('>') { Arg::Writes(id) } else { Arg::Reads(id) }
    }
}
