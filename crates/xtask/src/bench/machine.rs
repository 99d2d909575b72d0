//! States the machine and the tools that a set of figures came from.

use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::harness::{Harness, cores};
use crate::process::Run;

pub(super) fn describe(harness: &Harness) -> Result<String> {
    let clang = harness.clang().arg("-dumpversion").read()?;
    let nvcc = harness.cuda("nvcc").arg("--version").read()?;
    let nvcc = nvcc.lines().find_map(|line| Some(line.split_once(", V")?.1)).unwrap_or("unknown");
    Ok(format!("{}\nClang {}, nvcc {nvcc}.\n", hardware(harness)?, clang.trim()))
}

pub(super) fn hardware(harness: &Harness) -> Result<String> {
    let processor = proc_field("/proc/cpuinfo", "model name")?;
    let memory = kibibytes(&proc_field("/proc/meminfo", "MemTotal")?) as f64 / (1 << 20) as f64;
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let load = fs::read_to_string("/proc/loadavg")?;
    let filesystem = Command::new("df").arg("--output=fstype").arg(harness.path("")).read()?;
    Ok(format!(
        "{} cores of {processor}, {memory:.0} GiB, Linux {}, {}; load average {} at the start.",
        cores(),
        kernel.trim(),
        filesystem.lines().last().unwrap_or_default(),
        load.split(' ').next().unwrap_or_default(),
    ))
}

/// The value on a `name: value` line of a file in `/proc`, or nothing if there is no such line.
fn proc_field(file: &str, name: &str) -> Result<String> {
    let text = fs::read_to_string(file)?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    Ok(fields.find(|(key, _)| key.trim() == name).map_or("", |(_, value)| value.trim()).into())
}

fn kibibytes(field: &str) -> u64 {
    field.trim_end_matches(" kB").parse().unwrap_or(0)
}
