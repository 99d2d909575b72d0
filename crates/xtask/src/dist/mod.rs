//! `cargo xtask dist`: an archive of the binary, its other names, a man page and completions.

pub(crate) mod check;
mod completions;
mod help;
mod manual;

use std::env::consts::{ARCH, OS};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::process::Run;
use crate::workspace::{self, root};
use help::Program;

const VERSION: &str = env!("CARGO_PKG_VERSION");

const MANUAL: &str = "share/man/man1/offcc.1";
const BASH: &str = "share/bash-completion/completions/offcc";
const ZSH: &str = "share/zsh/site-functions/_offcc";
const FISH: &str = "share/fish/vendor_completions.d/offcc.fish";
/// Not `bin`, where these names would hide the real tools from everything on the machine.
const STAND_INS: &str = "libexec/offcc";

pub(crate) fn run(offcc: Option<PathBuf>) -> Result<()> {
    let archive = pack(&workspace::offcc(offcc)?, &workspace::target_dir()?.join("dist"))?;
    println!("{}", archive.display());
    Ok(())
}

/// Writes the archive into `folder`, and returns its path.
fn pack(offcc: &Path, folder: &Path) -> Result<PathBuf> {
    let name = format!("offcc-{VERSION}-{ARCH}-{OS}");
    fs::create_dir_all(folder)?;
    let staging = tempfile::tempdir_in(folder)?;
    lay_out(offcc, &staging.path().join(&name))?;
    let file = format!("{name}.tar.gz");
    Command::new("tar")
        .args(["--sort=name", "--owner=0", "--group=0", "--numeric-owner", "--mode=u+w,go=u-w"])
        .args(["-czf", &file, &name])
        .current_dir(&staging)
        .run()?;
    fs::rename(staging.path().join(&file), folder.join(&file))?;
    Ok(folder.join(file))
}

fn lay_out(offcc: &Path, prefix: &Path) -> Result<()> {
    let place = |name: &str| -> Result<PathBuf> {
        let path = prefix.join(name);
        fs::create_dir_all(path.parent().unwrap_or(prefix))?;
        Ok(path)
    };
    fs::copy(offcc, place("bin/offcc")?)?;
    symlink("offcc", place("bin/offc++")?)?;

    let program = Program::ask(&prefix.join("bin/offcc"))?;
    for name in program.subcommands.iter().flat_map(|subcommand| subcommand.replaces()) {
        symlink("../../bin/offcc", place(&format!("{STAND_INS}/{name}"))?)?;
    }
    fs::write(place(MANUAL)?, manual::render(&program))?;
    fs::write(place(BASH)?, completions::bash(&program))?;
    fs::write(place(ZSH)?, completions::zsh(&program))?;
    fs::write(place(FISH)?, completions::fish(&program))?;
    // These look a file up by the command's name.
    symlink("offcc.1", place(&MANUAL.replace("offcc", "offc++"))?)?;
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
