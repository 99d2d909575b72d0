//! `OFFCC_VERIFY`: holds a job's result to that of the plain job.

use std::path::{Path, PathBuf};
use std::process::Output;
use std::{fs, io};

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;
use offcc_job::Role;

use crate::Order;

/// Runs the plain job over the outputs that `origin` gave, and fails if it writes others.
pub(crate) fn against_plain_job(order: &Order, fast: Output, origin: &str) -> Result<Output> {
    let take = |path: &PathBuf| contents(order, path).inspect(|_| drop(fs::remove_file(path)));
    let fast_files: Vec<_> = order.outputs.iter().map(take).collect();
    let plain = order.command().output();
    let plain =
        plain.with_context(|| format!("unable to execute '{}'", order.program.display()))?;
    let differs = |(path, fast): (&PathBuf, &io::Result<_>)| {
        contents(order, path).ok().as_ref() != fast.as_ref().ok()
    };
    let difference = if !plain.status.success() {
        format!("the plain job fails:\n{}", plain.stderr.trim_ascii_end().as_bstr())
    } else if let Some((path, _)) =
        order.outputs.iter().zip(&fast_files).find(|&pair| differs(pair))
    {
        format!(
            "the plain job writes other {}",
            if is_depfile(order, path) { "dependencies" } else { "code" }
        )
    } else if order.role != Role::Settings
        && (&plain.stdout, &plain.stderr) != (&fast.stdout, &fast.stderr)
    {
        format!("the plain job prints something else:\n{}", plain.stderr.trim_ascii_end().as_bstr())
    } else {
        return Ok(plain);
    };
    bail!("OFFCC_VERIFY: {origin} gave a result for {}, but {difference}", order.label)
}

fn is_depfile(order: &Order, path: &Path) -> bool {
    order.values("-dependency-file").any(|depfile| depfile == path)
}

/// The order of a depfile's words does not count.
fn contents(order: &Order, path: &Path) -> io::Result<Vec<u8>> {
    let bytes = fs::read(path)?;
    Ok(if is_depfile(order, path) { offcc_plan::merge_depfiles([&bytes[..]], true) } else { bytes })
}
