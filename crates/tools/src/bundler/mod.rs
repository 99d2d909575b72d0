//! `offcc bundler`: the command line of `clang-offload-bundler`.

mod bundle;
mod unbundle;

use std::ffi::{OsStr, OsString};
use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use offcc_cli::commands;
use offcc_formats::bundle::EntryId;

use crate::flags::{Flags, invalid};
use crate::input::Input;

#[derive(Clone, Copy, PartialEq, Eq)]
enum FileType {
    /// Holds the characters that start a comment in that language.
    Text(&'static str),
    Binary,
    Object,
    Archive,
}

/// Bundles, unbundles or lists, as `clang-offload-bundler` does.
pub fn bundler(args: &[OsString], out: &mut dyn Write) -> Result<()> {
    let Some(flags) = Flags::parse(commands::bundler(), args, out)? else { return Ok(()) };
    let file_type = FileType::named(flags.required("type"))?;
    let inputs = files(&flags, "input", "inputs")?;
    let outputs = files(&flags, "output", "outputs")?;
    let targets = targets(&flags)?;
    let unbundling = flags.switch("unbundle")?;
    if flags.switch("list")? {
        ensure!(!unbundling, "'--unbundle' and '--list' cannot be used together");
        ensure!(targets.is_empty() && outputs.is_empty(), "'--list' takes no targets or outputs");
        return unbundle::list(&Input::open(only("input", &inputs)?)?, file_type, out);
    }
    ensure!(!targets.is_empty(), "'--targets' is required");
    let checks_archive = flags.switch("check-input-archive")?;
    let takes_archive = unbundling && file_type == FileType::Archive;
    ensure!(
        takes_archive || !checks_archive,
        "'--check-input-archive' needs '--unbundle --type=a'"
    );
    if !unbundling {
        check_one_per_target(&targets, "input", &inputs)?;
        return bundle::run(&flags, file_type, &targets, &inputs, only("output", &outputs)?, out);
    }
    check_one_per_target(&targets, "output", &outputs)?;
    let request = unbundle::Request {
        targets: &targets,
        outputs: &outputs,
        allows_missing: flags.switch("allow-missing-bundles")?,
        hip_openmp_compatible: flags.switch("hip-openmp-compatible")?,
    };
    let input = Input::open(only("input", &inputs)?)?;
    match file_type {
        FileType::Archive => request.unbundle_archive(&input, checks_archive, out),
        _ => request.unbundle(&input, file_type, out),
    }
}

impl FileType {
    fn named(name: &OsStr) -> Result<Self> {
        Ok(match name.to_str() {
            Some("i" | "ii" | "cui" | "hipi") => Self::Text("//"),
            Some("d" | "s") => Self::Text("#"),
            Some("ll") => Self::Text(";"),
            Some("bc" | "gch" | "ast") => Self::Binary,
            Some("o") => Self::Object,
            Some("a") => Self::Archive,
            _ => bail!(invalid("type", name)),
        })
    }
}

/// The values of a repeatable flag such as `--input`, or of its comma-separated form `--inputs`.
fn files<'a>(flags: &'a Flags, single: &'a str, list: &'a str) -> Result<Vec<&'a OsStr>> {
    let (singles, listed): (Vec<_>, Vec<_>) =
        (flags.all(single).collect(), flags.all(list).collect());
    let mixed = !singles.is_empty() && !listed.is_empty();
    ensure!(!mixed, "'--{list}' and '--{single}' cannot be used together");
    Ok([singles, listed].concat())
}

fn only<'a>(what: &str, files: &[&'a OsStr]) -> Result<&'a OsStr> {
    ensure!(files.len() == 1, "expected one {what} file, got {}", files.len());
    Ok(files[0])
}

fn check_one_per_target(targets: &[EntryId], what: &str, files: &[&OsStr]) -> Result<()> {
    let (wanted, given) = (targets.len(), files.len());
    ensure!(wanted == given, "expected one {what} file for each of {wanted} targets, got {given}");
    Ok(())
}

fn targets(flags: &Flags) -> Result<Vec<EntryId>> {
    let mut targets = Vec::new();
    for text in flags.all("targets") {
        let id: EntryId = text.to_str().with_context(|| invalid("targets", text))?.parse()?;
        let known = id.is_host() || id.is_hip() || id.kind == "openmp";
        ensure!(
            known,
            "invalid target '{}': unknown offloading kind '{}'",
            text.display(),
            id.kind
        );
        ensure!(!targets.contains(&id), "duplicate target '{}'", text.display());
        targets.push(id);
    }
    let hosts = targets.iter().filter(|id| id.is_host()).count();
    ensure!(hosts <= 1, "expected one host target, got {hosts}");
    Ok(targets)
}

/// Refuses entries between which a runtime could not choose.
fn refuse_conflicts(ids: &[EntryId]) -> Result<()> {
    let mut first_for = std::collections::HashMap::new();
    for id in ids {
        let first = *first_for.entry(id.target.processor()).or_insert(&id.target);
        let rule = "for one processor, all must name the same features";
        ensure!(
            !first.conflicts_with(&id.target),
            "conflicting target IDs '{first}' and '{}': {rule}",
            id.target
        );
    }
    Ok(())
}
