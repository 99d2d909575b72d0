//! Measures how much of a file's CPU time leaves the client, and what a build gains from a server
//! that has one core.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{hint, thread};

use anyhow::{Result, ensure};
use offcc_testkit::{Server, program};
use serde_json::Value;

use super::{compiler, on_core, traced, use_remote};
use crate::bench::BenchOptions;
use crate::bench::corpus::{self, Build, Source};
use crate::bench::report::{Report, Target};
use crate::bench::timing::Timing;
use crate::harness::Harness;
use crate::language::Language;
use crate::table::Table;

const FILES: usize = 8;
/// Threads that keep the core of the slow server busy.
const BUSY_THREADS: usize = 7;

pub(super) fn shares(
    harness: &Harness,
    options: &BenchOptions,
    server: &Server,
    report: &mut Report,
) -> Result<()> {
    let mut table =
        Table::new(&["File", "Client's CPU alone", "With the server", "Share that left"]);
    for (name, part, file) in
        [("Thrust", "thrust", "corpus/totals.cu"), ("Template-heavy", "templates", "matmul.cu")]
    {
        if !options.includes(part) {
            continue;
        }
        eprintln!("==> The share that leaves: {name}");
        let source = corpus::copy(harness, file)?;
        let measure = |server: Option<&Server>| {
            let (cache, mut timing) =
                (cache_that_knows_the_tools(harness, server)?, Timing::default());
            let mut command = compiler(harness, build(2), &source);
            if let Some(server) = server {
                use_remote(&mut command, server);
            }
            timing.record(|| traced(harness, &mut command, &cache).map(drop))?;
            anyhow::Ok((timing.cpu, fs::read(harness.path("out"))?))
        };
        let ((alone, local), (helped, remote)) = (measure(None)?, measure(Some(server))?);
        ensure!(local == remote, "{name}: the local output differs");
        let share = 100.0 * (1.0 - helped.median() / alone.median());
        table.row(&[name, &alone.show_median(), &helped.show_median(), &format!("{share:.0}%")]);
        let what = format!("{name}: CPU time that leaves the client");
        report.check_target(&what, share, Target::AtLeast(80.0), "%");
    }
    println!("{table}");
    Ok(())
}

/// The client has the first core, and `server` must have the second.
pub(super) fn project(harness: &Harness, server: &Server, report: &mut Report) -> Result<()> {
    let mut table = Table::new(&["Server", "Time", "Speed", "Jobs run there", "Taken back"]);
    let mut alone = None;
    let cases = [
        ("None", None, 0),
        ("One core", Some(server), 0),
        ("An eighth of a core", Some(server), BUSY_THREADS),
    ];
    for (name, server, busy_threads) in cases {
        eprintln!("==> A project, with this server: {name}");
        let cache = cache_that_knows_the_tools(harness, server)?;
        let mut ninja = harness.command(program("ninja"));
        ninja.args(["--quiet", &format!("-j{FILES}"), "-f"]).arg(write_project(harness)?);
        ninja.envs(server.map(|it| ("OFFCC_REMOTE", it.url())));
        let (mut timing, mut jobs) = (Timing::default(), Vec::new());
        let build = || on_core(0, || traced(harness, &mut ninja, &cache))?.map(|all| jobs = all);
        while_second_core_is_busy(busy_threads, || timing.record(build))?;

        let count = |result: &str| {
            let has_result = |job: &&Value| job["args"]["remote"]["result"] == result;
            jobs.iter().filter(has_result).count().to_string()
        };
        let speed = *alone.get_or_insert(timing.wall.median()) / timing.wall.median();
        let time = timing.wall.show_median();
        table.row(&[
            name,
            &time,
            &format!("{speed:.2}x"),
            &count("executed"),
            &count("taken_back"),
        ]);
        if server.is_some() {
            let what = format!("Speed of a project with a server of {}", name.to_lowercase());
            report.check_target(&what, speed, Target::AtLeast(1.0), "x");
        }
    }
    println!("{table}");
    Ok(())
}

fn build(architectures: usize) -> Build {
    Build { language: Language::Cuda, debug: false, archs: Language::Cuda.archs(architectures) }
}

/// A cache that has hashed the toolchain, which happens once on each machine.
fn cache_that_knows_the_tools(harness: &Harness, server: Option<&Server>) -> Result<PathBuf> {
    let (cache, folder) = (harness.folder()?, harness.folder()?);
    let (stem, path) = ("first".into(), harness.relative(&folder.join("first.cu"))?);
    fs::write(harness.path(&path), own_kernel(&folder))?;
    let mut command = compiler(harness, build(1), &Source { stem, path });
    if let Some(server) = server {
        use_remote(&mut command, server);
    }
    traced(harness, command.env("OFFCC_PREAMBLE", "off"), &cache).map(|_| cache)
}

/// Writes copies of the template-heavy file that share no result, and returns ninja's file.
fn write_project(harness: &Harness) -> Result<PathBuf> {
    let folder = harness.folder()?;
    let mut text =
        format!("builddir = {}\nrule compile\n  command = $line\n", harness.relative(&folder)?);
    for _ in 0..FILES {
        let source = corpus::copy(harness, "matmul.cu")?;
        let path = harness.path(&source.path);
        fs::write(&path, fs::read_to_string(&path)? + &own_kernel(&path))?;
        let mut command = harness.offcc_clang();
        let object = format!("{}.o", source.path);
        command.args(build(1).clang_flags(&source)).args(["-c", &source.path, "-o", &object]);
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let line = shlex::try_join(words.filter_map(|word| word.to_str()))?.replace('$', "$$");
        text += &format!("build {object}: compile {}\n  line = {line}\n", source.path);
    }
    fs::write(folder.join("build.ninja"), text)?;
    Ok(folder.join("build.ninja"))
}

fn own_kernel(path: &Path) -> String {
    let name = path.display().to_string().replace(|it: char| !it.is_ascii_alphanumeric(), "_");
    format!("__global__ void kernel{name}() {{}}\n")
}

fn while_second_core_is_busy<T>(threads: usize, work: impl FnOnce() -> T) -> T {
    let has_ended = AtomicBool::new(false);
    let spin = || {
        while !has_ended.load(Ordering::Relaxed) {
            hint::spin_loop();
        }
    };
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| on_core(1, spin));
        }
        let result = work();
        has_ended.store(true, Ordering::Relaxed);
        result
    })
}
