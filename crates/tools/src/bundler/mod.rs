//! `offcc bundler`: the command line of `clang-offload-bundler`.

mod bundle;
mod unbundle;

use std::ffi::{OsStr, OsString};
use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use offcc_formats::bundle::EntryId;

use crate::flags::{Flags, Syntax, invalid};
use crate::input::Input;

const SYNTAX: Syntax = Syntax {
    usage: "Usage: offcc bundler --type=TYPE --targets=ID,... --input=FILE... --output=FILE\n       \
        offcc bundler --unbundle --type=TYPE --targets=ID,... --input=FILE --output=FILE...\n       \
        offcc bundler --list --type=TYPE --input=FILE\n\n\
        Makes and takes apart Clang offload bundles, like clang-offload-bundler.",
    flags: &[
        ("type", "TYPE", "i, ii, cui, hipi, d, s or ll (text); bc, gch or ast; o; a (archive)"),
        ("targets", "ID,...", "KIND-TRIPLE[-TARGETID] of each input, or of each output"),
        ("input", "FILE", "An input; may be repeated"),
        ("inputs", "FILE,...", "All inputs"),
        ("output", "FILE", "An output; may be repeated"),
        ("outputs", "FILE,...", "All outputs"),
        ("unbundle", "", "Take the input apart"),
        ("list", "", "Print the IDs in the input"),
        ("bundle-align", "N", "Start each payload of a binary bundle at a multiple of N"),
        ("compress", "", "Compress a binary or text bundle with zstd"),
        ("compression-level", "N", "The zstd level (default 3)"),
        ("allow-missing-bundles", "", "Write an empty output for a target that the input lacks"),
        ("check-input-archive", "", "Refuse a member whose target IDs conflict"),
        ("hip-openmp-compatible", "", "Let HIP entries serve OpenMP targets, and the reverse"),
        ("verbose", "", "No effect"),
        ("###", "", "No effect: no other program is run"),
    ],
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum FileType {
    /// With what starts a comment.
    Text(&'static str),
    Binary,
    Object,
    Archive,
}

/// Bundles, unbundles or lists, as `clang-offload-bundler` does.
pub fn bundler(args: &[OsString], out: &mut dyn Write) -> Result<()> {
    let Some(flags) = SYNTAX.parse(args, out)? else { return Ok(()) };
    flags.at_most_operands(0)?;
    let file_type = FileType::named(flags.required("type")?)?;
    let (inputs, outputs) =
        (files(&flags, "input", "inputs")?, files(&flags, "output", "outputs")?);
    let (targets, unbundling) = (targets(&flags)?, flags.switch("unbundle")?);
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
        one_for_each(&targets, "input", &inputs)?;
        return bundle::run(&flags, file_type, &targets, &inputs, only("output", &outputs)?, out);
    }
    one_for_each(&targets, "output", &outputs)?;
    let request = unbundle::Request {
        targets: &targets,
        outputs: &outputs,
        allows_missing: flags.switch("allow-missing-bundles")?,
        hip_is_openmp: flags.switch("hip-openmp-compatible")?,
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

fn files<'a>(flags: &'a Flags, single: &'a str, list: &'a str) -> Result<Vec<&'a OsStr>> {
    let (singles, listed): (Vec<_>, _) = (flags.all(single).collect(), flags.list(list));
    let mixed = !singles.is_empty() && !listed.is_empty();
    ensure!(!mixed, "'--{list}' and '--{single}' cannot be used together");
    Ok([singles, listed].concat())
}

fn only<'a>(what: &str, files: &[&'a OsStr]) -> Result<&'a OsStr> {
    ensure!(files.len() == 1, "expected one {what} file, got {}", files.len());
    Ok(files[0])
}

fn one_for_each(targets: &[EntryId], what: &str, files: &[&OsStr]) -> Result<()> {
    let (wanted, given) = (targets.len(), files.len());
    ensure!(wanted == given, "expected one {what} file for each of {wanted} targets, got {given}");
    Ok(())
}

fn targets(flags: &Flags) -> Result<Vec<EntryId>> {
    let mut targets = Vec::new();
    for text in flags.list("targets") {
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
