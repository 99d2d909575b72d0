//! Times commands in turns, so that a change in the machine's speed affects them all alike.

use std::fs::{self, File};
use std::mem::MaybeUninit;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use rustix::process::{Pid, WaitOptions, getpid, set_child_subreaper, waitpid};

use crate::harness::{self, Harness};
use crate::process::Run;

/// The first round is discarded as a warm-up, unless it takes more seconds than this. A cold page
/// cache hardly affects so long a run.
const MAX_WARM_UP_SECONDS: f64 = 10.0;

/// Quick commands are noisy, so they repeat for about this many seconds, up to a limit.
const MIN_TOTAL_SECONDS: f64 = 3.0;
const MOST_EXTRA_ROUNDS: usize = 30;

/// What the runs of one command took.
#[derive(Clone, Default)]
pub(super) struct Timing {
    pub(super) name: String,
    pub(super) wall: Samples,
    /// User and system time, with all descendants. Empty if a server does the work.
    pub(super) cpu: Samples,
}

impl Timing {
    pub(super) fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// The elapsed time ends with `work`. The CPU time includes what offcc goes on to do in the
    /// background, which has ended when this returns.
    pub(super) fn record(&mut self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        set_child_subreaper(Some(getpid()))?;
        let (cpu, start) = (children_cpu(), Instant::now());
        work()?;
        self.wall.push(start.elapsed().as_secs_f64());
        wait_for_background_work()?;
        self.cpu.push(children_cpu() - cpu);
        Ok(())
    }
}

impl AsRef<Timing> for Timing {
    fn as_ref(&self) -> &Timing {
        self
    }
}

/// A command that writes into a folder of its own, which is emptied before each run.
pub(super) struct TimedCommand {
    pub(super) timing: Timing,
    command: Command,
    folder: PathBuf,
}

impl AsRef<Timing> for TimedCommand {
    fn as_ref(&self) -> &Timing {
        &self.timing
    }
}

impl TimedCommand {
    /// The command runs in its folder.
    pub(super) fn new(harness: &Harness, name: &str, mut command: Command) -> Result<Self> {
        let folder = harness.folder()?;
        command.current_dir(&folder);
        Ok(Self::writing_to(folder, name, command))
    }

    /// For a command that sets its own working folder and writes its outputs to `folder`.
    pub(super) fn writing_to(folder: PathBuf, name: &str, command: Command) -> Self {
        Self { timing: Timing::named(name), command, folder }
    }

    /// A file that the last run wrote. Its standard output is in `stdout`.
    pub(super) fn output(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Runs the command without recording its time.
    pub(super) fn run_untimed(&mut self) -> Result<()> {
        self.command.read().map(drop)
    }

    fn run(&mut self) -> Result<()> {
        harness::clear(&self.folder)?;
        self.command.stdout(File::create(self.output("stdout"))?);
        self.timing.record(|| self.command.read().map(drop))
    }
}

/// Warms up, then runs each command at least `runs` times. The order rotates from round to round.
pub(super) fn time_interleaved(
    case: &str,
    commands: &mut [TimedCommand],
    runs: usize,
) -> Result<()> {
    eprintln!("==> {case}");
    let start = Instant::now();
    commands.iter_mut().try_for_each(TimedCommand::run)?;
    let seconds = start.elapsed().as_secs_f64();
    if seconds <= MAX_WARM_UP_SECONDS {
        for timed in &mut *commands {
            timed.timing = Timing::named(&timed.timing.name);
        }
    }
    let rounds = runs.max(((MIN_TOTAL_SECONDS / seconds) as usize).min(MOST_EXTRA_ROUNDS));
    for round in commands[0].timing.wall.count()..rounds {
        for turn in 0..commands.len() {
            commands[(round + turn) % commands.len()].run()?;
        }
    }
    Ok(())
}

/// Orphans become this process's children. A server such as sccache's is one too, and never ends.
fn wait_for_background_work() -> Result<()> {
    for thread in fs::read_dir("/proc/self/task")? {
        let children = fs::read_to_string(thread?.path().join("children")).unwrap_or_default();
        for child in children.split_whitespace() {
            if fs::read_to_string(format!("/proc/{child}/comm"))?.starts_with("offcc") {
                waitpid(Pid::from_raw(child.parse()?), WaitOptions::empty())?;
            }
        }
    }
    Ok(())
}

fn children_cpu() -> f64 {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the pointer is valid, and all zeros is a valid `rusage`.
    let usage = unsafe {
        libc::getrusage(libc::RUSAGE_CHILDREN, usage.as_mut_ptr());
        usage.assume_init()
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    seconds(usage.ru_utime) + seconds(usage.ru_stime)
}

/// Measured durations in seconds, kept sorted.
#[derive(Clone, Default)]
pub(super) struct Samples(Vec<f64>);

impl Samples {
    pub(super) fn push(&mut self, seconds: f64) {
        self.0.insert(self.0.partition_point(|&other| other < seconds), seconds);
    }

    pub(super) fn count(&self) -> usize {
        self.0.len()
    }

    pub(super) fn median(&self) -> f64 {
        (self.0[(self.count() - 1) / 2] + self.0[self.count() / 2]) / 2.0
    }

    pub(super) fn show_median(&self) -> String {
        let (scale, digits, unit) = self.unit();
        format!("{:.digits$} {unit}", self.median() * scale)
    }

    /// The median, then the range.
    pub(super) fn show(&self) -> String {
        let (scale, digits, _) = self.unit();
        let (least, most) = (self.0[0] * scale, self.0[self.count() - 1] * scale);
        format!("{} ({least:.digits$}–{most:.digits$})", self.show_median())
    }

    fn unit(&self) -> (f64, usize, &'static str) {
        match self.median() {
            ..0.1 => (1e3, 1, "ms"),
            ..1.0 => (1e3, 0, "ms"),
            _ => (1.0, 2, "s"),
        }
    }
}

impl FromIterator<f64> for Samples {
    fn from_iter<I: IntoIterator<Item = f64>>(seconds: I) -> Self {
        let mut samples = Self::default();
        seconds.into_iter().for_each(|seconds| samples.push(seconds));
        samples
    }
}

#[test]
fn samples_show_their_median_and_range() {
    assert_eq!(Samples::from_iter([9.0, 1.0, 2.0]).show(), "2.00 s (1.00–9.00)");
    assert_eq!(Samples::from_iter([0.004, 0.001, 0.002, 0.003]).show(), "2.5 ms (1.0–4.0)");
}
