//! Lists the device code of cuBLAS beside `cuobjdump -lelf`, and finds how much offcc allocates.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;

use anyhow::{Result, ensure};
use rustix::process::{Resource, Rlimit, setrlimit};

use super::BenchOptions;
use super::report::{Report, Target};
use super::timing::{TimedCommand, time_interleaved};
use crate::harness::Harness;
use crate::process::Run;
use crate::setup;

pub(super) fn run(harness: &Harness, options: &BenchOptions, report: &mut Report) -> Result<()> {
    let library = setup::cublas_library();
    let case = format!("libcublasLt, {} MB", fs::metadata(&library)?.len() / 1_000_000);
    let (mut offcc, mut cuobjdump) = (harness.offcc("inspect"), harness.cuda("cuobjdump"));
    offcc.arg(&library);
    cuobjdump.arg("-lelf").arg(&library);
    let mut commands = [
        TimedCommand::new(harness, "offcc inspect", offcc)?,
        TimedCommand::new(harness, "cuobjdump -lelf", cuobjdump)?,
    ];
    time_interleaved(&case, &mut commands, options.runs)?;

    let ours = fs::read_to_string(commands[0].output("stdout"))?;
    let nvidias = fs::read_to_string(commands[1].output("stdout"))?;
    let missing: Vec<_> = archs(&nvidias).difference(&archs(&ours)).copied().collect();
    ensure!(missing.is_empty(), "offcc inspect does not list {}", missing.join(", "));
    report.speed(&case, &commands, 1.0);

    let megabytes = allocation(harness, &library, &ours) as f64;
    report.check_target(
        &format!("{case}: memory allocated"),
        megabytes,
        Target::AtMost(50.0),
        " MB",
    );
    Ok(())
}

fn archs(listing: &str) -> BTreeSet<&str> {
    let words = listing.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| word.starts_with("sm_")).collect()
}

/// The least `RLIMIT_DATA`, in MB, under which offcc prints the same. That limit covers the heap,
/// thread stacks and every other private writable mapping, but not files mapped for reading.
fn allocation(harness: &Harness, library: &Path, expected: &str) -> u64 {
    let works_within = |megabytes: u64| {
        let mut offcc = harness.offcc("inspect");
        let limit = |bytes| Rlimit { current: Some(bytes), maximum: Some(bytes) };
        let restrict = move || {
            setrlimit(Resource::Core, limit(0))?;
            Ok(setrlimit(Resource::Data, limit(megabytes * 1_000_000))?)
        };
        // SAFETY: the closure makes two system calls and allocates nothing.
        unsafe { offcc.pre_exec(restrict) };
        offcc.arg(library).read().is_ok_and(|listing| listing == expected)
    };
    let limits: Vec<u64> = (1..4096).collect();
    limits.partition_point(|&megabytes| !works_within(megabytes)) as u64 + 1
}
