//! Checks that the driver's own CPU time grows linearly with the number of inputs.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

use super::BenchOptions;
use super::report::{Report, SIZES};
use super::timing::Samples;
use crate::harness::Harness;
use crate::language::Language;
use crate::process::Run;
use crate::table::Table;

pub(super) fn run(harness: &Harness, options: &BenchOptions, report: &mut Report) -> Result<()> {
    let mut table = Table::new(&["Empty CUDA files", "Driver's CPU: median (range)", "Runs"]);
    let mut medians = Vec::new();
    for count in SIZES {
        eprintln!("==> Empty CUDA files: {count}");
        let sources: Vec<_> = (0..count).map(|index| format!("empty-{index}.cu")).collect();
        sources.iter().try_for_each(|source| fs::write(harness.path(source), ""))?;
        let mut offcc = harness.offcc_clang();
        offcc.args(Language::Cuda.flags(&["sm_80"])).args(["-nogpuinc", "-nogpulib", "-c"]);
        offcc.args(&sources);
        // A thousand inputs average out their own noise, and take most of a minute.
        let runs = if count < 1000 { options.runs } else { options.runs.div_ceil(3) };
        let cpu = (0..runs).map(|_| own_cpu(&mut offcc)).collect::<Result<Samples>>()?;
        table.row(&[&count.to_string(), &cpu.show(), &runs.to_string()]);
        medians.push(cpu.median());
    }
    report.linear("The driver's CPU per input", &medians);
    println!("{table}");
    Ok(())
}

/// The CPU seconds of the command's own process. `getrusage` would add those of its children.
pub(super) fn own_cpu(command: &mut Command) -> Result<f64> {
    let mut child = command.spawn()?;
    // A process that has ended keeps its CPU clock until it is reaped.
    waitid(WaitId::Pid(Pid::from_child(&child)), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)?;
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: both pointers are valid.
    let is_read = unsafe {
        libc::clock_getcpuclockid(child.id() as libc::pid_t, &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    let status = child.wait()?;
    ensure!(status.success(), "`{}` failed ({status})", command.describe());
    ensure!(is_read, "cannot read the CPU time of `{}`", command.describe());
    Ok(time.tv_sec as f64 + time.tv_nsec as f64 / 1e9)
}

#[test]
fn own_cpu_leaves_out_children_and_reports_a_failure() {
    let shell = |script: &str| own_cpu(Command::new("/bin/sh").args(["-c", script]));
    let work = "i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done";
    assert!(shell(work).unwrap() > 5.0 * shell(&format!("({work}); true")).unwrap());
    assert!(shell("exit 3").unwrap_err().to_string().contains("exit status: 3"));
}
