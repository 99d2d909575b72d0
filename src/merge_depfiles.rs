//! `offcc merge-depfiles`: a step of our own plans, whose executor makes the output appear whole.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};

pub(crate) fn run(args: &[OsString]) -> Result<()> {
    let args = offcc_options::expand_response_files(args)?;
    let sorts = args.first().is_some_and(|first| first == "--sort");
    let (output, inputs) = match &args[usize::from(sorts)..] {
        [flag, output, inputs @ ..] if flag == "-o" => (Path::new(output), inputs),
        _ => bail!("usage: offcc merge-depfiles [--sort] -o OUTPUT DEPFILE..."),
    };
    let read = |path: &OsString| {
        fs::read(path).with_context(|| format!("cannot read '{}'", path.display()))
    };
    let depfiles = inputs.iter().map(read).collect::<Result<Vec<_>>>()?;
    let merged = offcc_depfile::merge(depfiles.iter().map(Vec::as_slice), sorts);
    let written = if output == Path::new("-") {
        io::stdout().write_all(&merged)
    } else {
        fs::write(output, merged)
    };
    written.with_context(|| format!("cannot write '{}'", output.display()))
}
