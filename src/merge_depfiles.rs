//! `offcc merge-depfiles`: a step of our own plans, whose executor makes the output appear whole.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use offcc_depfile::Style;

pub(crate) fn run(args: &[OsString]) -> Result<()> {
    let args = offcc_options::expand_response_files(args)?;
    let sorts = args.first().is_some_and(|first| first == "--sort");
    let (output, inputs) = match &args[usize::from(sorts)..] {
        [flag, output, inputs @ ..] if flag == "-o" => (Path::new(output), inputs),
        _ => bail!(
            "usage: offcc merge-depfiles [--sort] -o OUTPUT (DEPFILE [--add FILE]... [-MP] [-MV])..."
        ),
    };
    let depfiles = read_all(inputs)?;
    let merged = offcc_depfile::merge(depfiles.iter().map(Vec::as_slice), sorts);
    let written = if output == Path::new("-") {
        io::stdout().write_all(&merged)
    } else {
        fs::write(output, merged)
    };
    written.with_context(|| format!("cannot write '{}'", output.display()))
}

/// Each depfile, with the additions that follow its name.
fn read_all(mut args: &[OsString]) -> Result<Vec<Vec<u8>>> {
    let mut depfiles = Vec::new();
    while let Some((path, mut rest)) = args.split_first() {
        let (mut added, mut style) = (Vec::new(), Style::default());
        loop {
            match rest {
                [flag, file, ..] if flag == "--add" => {
                    added.push(file.as_encoded_bytes());
                    rest = &rest[1..];
                }
                [flag, ..] if flag == "-MP" => style.has_phony_rules = true,
                [flag, ..] if flag == "-MV" => style.quotes_names = true,
                _ => break,
            }
            rest = &rest[1..];
        }
        let text = fs::read(path).with_context(|| format!("cannot read '{}'", path.display()))?;
        depfiles.push(offcc_depfile::add_files(&text, &added, style));
        args = rest;
    }
    Ok(depfiles)
}
