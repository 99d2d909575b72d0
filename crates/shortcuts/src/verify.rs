//! `OFFCC_VERIFY`: holds a job's result to that of the plain job.

use std::path::Path;
use std::process::Output;
use std::{fs, io};

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;
use offcc_job::Role;

use crate::Order;

/// How often a plain job that gave other outputs runs again, to see whether it agrees with itself.
const REPEATS: usize = 8;

/// Runs the plain job over the outputs that `origin` gave, and fails if it writes others.
pub(crate) fn against_plain_job(order: &Order, fast: Output, origin: &str) -> Result<Output> {
    let fast_files = written(order);
    let plain = run_afresh(order)?;
    let plain_files = written(order);
    let difference = if !plain.status.success() {
        format!("the plain job fails:\n{}", plain.stderr.trim_ascii_end().as_bstr())
    } else if let Some(at) = (0..fast_files.len()).find(|&at| fast_files[at] != plain_files[at]) {
        for _ in 0..REPEATS {
            let mut again = run_afresh(order)?;
            if again.status.success() && written(order) != plain_files {
                let label = &order.label;
                let note = "is not verified: the plain job's output varies from run to run";
                again.stderr.extend(format!("offcc: note: OFFCC_VERIFY: {label} {note}\n").bytes());
                return Ok(again);
            }
        }
        let is_list = is_depfile(order, &order.outputs[at]);
        format!("the plain job writes other {}", if is_list { "dependencies" } else { "code" })
    } else if order.role != Role::Settings
        && (&plain.stdout, &plain.stderr) != (&fast.stdout, &fast.stderr)
    {
        format!("the plain job prints something else:\n{}", plain.stderr.trim_ascii_end().as_bstr())
    } else {
        return Ok(plain);
    };
    bail!("OFFCC_VERIFY: {origin} gave a result for {}, but {difference}", order.label)
}

fn run_afresh(order: &Order) -> Result<Output> {
    order.outputs.iter().for_each(|path| drop(fs::remove_file(path)));
    let unable = || format!("unable to execute '{}'", order.program.display());
    order.plain_command().output().with_context(unable)
}

fn written(order: &Order) -> Vec<Option<Vec<u8>>> {
    order.outputs.iter().map(|path| contents(order, path).ok()).collect()
}

fn is_depfile(order: &Order, path: &Path) -> bool {
    order.values("-dependency-file").any(|depfile| depfile == path)
}

/// The order of a depfile's words does not count.
fn contents(order: &Order, path: &Path) -> io::Result<Vec<u8>> {
    let bytes = fs::read(path)?;
    Ok(if is_depfile(order, path) { offcc_plan::merge_depfiles([&bytes[..]], true) } else { bytes })
}
