//! `cargo xtask dist`: an archive and a wheel of the binary, its other names, man pages and completions.

pub(crate) mod check;
mod completions;
mod glibc;
mod wheel;

use std::collections::BTreeSet;
use std::env::consts::{ARCH, OS};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use clap::{Arg, ArgAction};

use crate::process::Run;
use crate::setup;
use crate::workspace::{self, root};

const VERSION: &str = env!("CARGO_PKG_VERSION");

const MANUAL: &str = "share/man/man1";
const BASH: &str = "share/bash-completion/completions/offcc";
const ZSH: &str = "share/zsh/site-functions/_offcc";
const FISH: &str = "share/fish/vendor_completions.d/offcc.fish";
/// Not `bin`, where these names would hide the real tools from everything on the machine.
const LIBEXEC: &str = "libexec/offcc";

pub(crate) fn run(offcc: Option<PathBuf>) -> Result<()> {
    setup::ensure([&setup::DIST])?;
    let offcc = if offcc.is_some() { workspace::offcc(offcc)? } else { glibc::build("release")? };
    let Packages { archive, wheel } = pack(&offcc, &workspace::target_dir()?.join("dist"))?;
    println!("{}\n{}", archive.display(), wheel.display());
    Ok(())
}

struct Packages {
    archive: PathBuf,
    wheel: PathBuf,
}

/// Writes both into `folder`.
fn pack(offcc: &Path, folder: &Path) -> Result<Packages> {
    glibc::check_portable(offcc)?;
    let name = format!("offcc-{VERSION}-{ARCH}-{OS}");
    fs::create_dir_all(folder)?;
    let staging = tempfile::tempdir_in(folder)?;
    let prefix = staging.path().join(&name);
    lay_out(offcc, &prefix)?;
    let archive = format!("{name}.tar.gz");
    Command::new("tar")
        .args(["--sort=name", "--owner=0", "--group=0", "--numeric-owner", "--mode=u+w,go=u-w"])
        .args(["-czf", &archive, &name])
        .current_dir(&staging)
        .run()?;
    let wheel = wheel::pack(&prefix, staging.path())?;
    for file in [&archive, &wheel] {
        fs::rename(staging.path().join(file), folder.join(file))?;
    }
    Ok(Packages { archive: folder.join(archive), wheel: folder.join(wheel) })
}

fn lay_out(offcc: &Path, prefix: &Path) -> Result<()> {
    let place = |name: &str| -> Result<PathBuf> {
        let path = prefix.join(name);
        fs::create_dir_all(path.parent().unwrap_or(prefix))?;
        Ok(path)
    };
    fs::copy(offcc, place("bin/offcc")?)?;
    symlink("offcc", place("bin/offc++")?)?;

    for name in offcc_cli::PROGRAM_ALIASES.map(|(name, _)| name).into_iter().chain(["nvcc"]) {
        symlink("../../bin/offcc", place(&format!("{LIBEXEC}/{name}"))?)?;
    }
    let program = describe(&prefix.join("bin/offcc"))?;
    write_man_pages(&program, &prefix.join(MANUAL))?;
    fs::write(place(BASH)?, completions::bash(&program))?;
    fs::write(place(ZSH)?, completions::zsh(&program))?;
    fs::write(place(FISH)?, completions::fish(&program))?;
    // man, bash and fish find these files by the command's name, so `offc++` needs its own.
    symlink("offcc.1", place(&format!("{MANUAL}/offc++.1"))?)?;
    symlink("offcc", place(&BASH.replace("offcc", "offc++"))?)?;
    symlink("offcc.fish", place(&FISH.replace("offcc", "offc++"))?)?;

    let documents = prefix.join("share/doc/offcc");
    fs::create_dir_all(&documents)?;
    Command::new("cp")
        .args(["-R", "README.md", "LICENSE-APACHE", "LICENSE-MIT", "docs"])
        .arg(documents)
        .current_dir(root())
        .run()
}

/// offcc's command line. `hipcc` and `link-wrapper` do not use clap, so this adds their `--help`.
fn describe(offcc: &Path) -> Result<clap::Command> {
    let mut program = offcc_cli::commands::offcc();
    for name in ["hipcc", "link-wrapper"] {
        let help: &str = Command::new(offcc).args([name, "--help"]).read()?.leak();
        let words = help.split(|letter: char| !letter.is_alphanumeric() && letter != '-');
        let flags = BTreeSet::from_iter(words.filter_map(|word| word.strip_prefix("--")));
        // Hidden flags are completed, but the man page does not list them a second time.
        let flag = |name| Arg::new(name).long(name).action(ArgAction::SetTrue).hide(true);
        program = program.mut_subcommand(name, |subcommand| {
            subcommand
                .override_usage(format!("offcc {name} ARGS"))
                .after_help(help)
                .args(flags.into_iter().map(flag))
        });
    }
    Ok(program)
}

fn write_man_pages(program: &clap::Command, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    clap_mangen::generate_to(program.clone(), folder)?;
    for page in fs::read_dir(folder)? {
        let path = page?.path();
        // The text after the flags is laid out in columns, which `man` would otherwise reflow.
        fs::write(&path, fs::read_to_string(&path)?.replace(".SH EXTRA", ".SH NOTES\n.nf"))?;
    }
    Ok(())
}
