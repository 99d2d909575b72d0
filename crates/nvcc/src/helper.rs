//! `offcc nvcc-step`: the steps of a plan that are none of NVIDIA's programs.
//!
//! The executor makes their outputs appear whole.

mod depfile;
mod embed;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;
use std::{fmt, fs};

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;

pub const SUBCOMMAND: &str = "nvcc-step";

/// A check has found that the plan does not hold for this source.
#[derive(Debug)]
pub struct Mismatch;

impl Mismatch {
    /// Tells it from other failures.
    pub const EXIT_CODE: u8 = 3;
}

impl fmt::Display for Mismatch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("the plan does not hold")
    }
}

impl std::error::Error for Mismatch {}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Helper {
    /// `OUTPUT TARGET SOURCE SYSTEM PHONY PREPROCESSED...`
    Depfile,
    /// `OUTPUT FILE...`: copies the files, which must be equal.
    Compare,
    /// The same, and prints them for the next build to guess.
    CheckModuleId,
    /// `OUTPUT HOST_OBJECT PLACEHOLDER FATBIN_SOURCE`
    Embed,
    /// `OUTPUT STUB`
    MarkGccStub,
    MarkClangStub,
    /// `OURS FATBIN_NAME STUB FATBIN_SOURCE COMPILER FLAG... SOURCE -o OUTPUT`
    VerifyObject,
}

const NAMES: [(Helper, &str); 7] = [
    (Helper::Depfile, "depfile"),
    (Helper::Compare, "compare"),
    (Helper::CheckModuleId, "check-module-id"),
    (Helper::Embed, "embed"),
    (Helper::MarkGccStub, "mark-gcc-stub"),
    (Helper::MarkClangStub, "mark-clang-stub"),
    (Helper::VerifyObject, "verify-object"),
];

impl Helper {
    pub(crate) fn name(self) -> &'static str {
        NAMES.iter().find(|(helper, _)| *helper == self).expect("each has a name").1
    }
}

pub fn run_helper(args: &[OsString]) -> Result<()> {
    const MISUSE: &str = "this subcommand is for offcc's own use";
    let [name, output, args @ ..] = args else { bail!(MISUSE) };
    let (helper, _) = NAMES.iter().find(|(_, known)| name == known).context(MISUSE)?;
    let contents = match (helper, args) {
        (Helper::Depfile, [target, source, system, phony, files @ ..]) => {
            let (files, [system, phony]) =
                (read_all(files)?, [system, phony].map(|it| it == "yes"));
            depfile::filter(target.as_bytes(), source.as_bytes(), &files, system, phony)
                .ok_or(Mismatch)?
        }
        (Helper::Compare | Helper::CheckModuleId, [first, others @ ..]) => {
            let contents = read(first)?;
            ensure!(read_all(others)?.iter().all(|other| *other == contents), Mismatch);
            if *helper == Helper::CheckModuleId {
                io::stdout().write_all(&contents)?;
            }
            contents
        }
        (Helper::Embed, [host, placeholder, real]) => {
            embed::embed(&read(host)?, &read(placeholder)?, &read(real)?).ok_or(Mismatch)?
        }
        (Helper::MarkGccStub | Helper::MarkClangStub, [stub]) => {
            mark_stub(stub, file_name(output), *helper == Helper::MarkGccStub)?
        }
        (Helper::VerifyObject, [name, stub, fatbin, compiler, flags @ .., source, _, plain]) => {
            let sources = [(source, file_name(source)), (stub, file_name(stub)), (fatbin, name)];
            return verify_object(output, sources, Command::new(compiler).args(flags), plain);
        }
        _ => bail!(MISUSE),
    };
    fs::write(output, contents).with_context(|| format!("cannot write '{}'", output.display()))
}

/// The stub with `name` in its own line markers. GCC must also know it by that name from the start.
fn mark_stub(stub: &OsStr, name: &OsStr, is_for_gcc: bool) -> Result<Vec<u8>> {
    let text = read(stub)?.replace(stub.as_bytes(), file_name(stub).as_bytes());
    let text = text.replace(file_name(stub).as_bytes(), name.as_bytes());
    let marker = [b"# 1 \"", name.as_bytes(), b"\"\n"].concat();
    Ok(if is_for_gcc { [marker, text].concat() } else { text })
}

/// Compiles the first of `sources` beside the others, each under the name that goes with it.
fn verify_object(
    ours: &OsStr,
    sources: [(&OsString, &OsStr); 3],
    compiler: &mut Command,
    plain: &OsStr,
) -> Result<()> {
    let folder = tempfile::tempdir()?;
    for (path, name) in sources {
        fs::copy(path, folder.path().join(name))?;
    }
    // The user has seen its warnings once.
    let run = compiler.arg(folder.path().join(sources[0].1)).arg("-o").arg(plain).output()?;
    ensure!(
        run.status.success(),
        "OFFCC_VERIFY: the plain compile fails:\n{}",
        run.stderr.as_bstr()
    );
    ensure!(
        read(ours)? == read(plain)?,
        "OFFCC_VERIFY: '{}' differs from the file that the plain plan writes",
        file_name(plain).display()
    );
    Ok(())
}

fn file_name(path: &OsStr) -> &OsStr {
    Path::new(path).file_name().unwrap_or_default()
}

fn read(path: &OsStr) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read '{}'", path.display()))
}

fn read_all(paths: &[OsString]) -> Result<Vec<Vec<u8>>> {
    paths.iter().map(|path| read(path)).collect()
}
