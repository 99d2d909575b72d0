//! `cargo xtask install-check`: both ways to install, tried outside the checkout.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use offcc_testkit::{Finished, Sandbox};

use super::help::Program;
use super::{BASH, FISH, MANUAL, STAND_INS, ZSH, pack};
use crate::lab::clear;
use crate::language::OPENMP_ON_CPU;
use crate::process::Run;
use crate::workspace::{cargo, example, root, target_dir};

/// Each script prints the completions of the command line in `$LINE`, from the file in `$FILE`.
const SHELLS: [(&str, &str, &str); 3] = [
    (
        "bash",
        BASH,
        r#"source "$FILE"; COMP_WORDS=($LINE); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _offcc offcc "${COMP_WORDS[-1]}"; printf '%s\n' "${COMPREPLY[@]}""#,
    ),
    (
        // zsh completes only on a terminal, so these functions record what it is offered.
        "zsh",
        ZSH,
        r#"compadd() { print -l -- ${(M)@:#$PREFIX*} }; compset() { false }; _files() { }
        words=(${=LINE}); CURRENT=$#words; PREFIX=$words[-1]; source $FILE; true"#,
    ),
    ("fish", FISH, "source $FILE; complete -C $LINE | cut -f1"),
];

const COMPLETIONS: [(&str, &str); 5] = [
    ("offcc insp", "inspect"),
    ("offcc inspect --req", "--require="),
    ("offcc -c --offload-host-o", "--offload-host-only"),
    ("offcc hipcc --genc", "--genco"),
    ("offcc hipcc -c --offload-host-o", "--offload-host-only"),
];

pub(crate) fn run(profile: &str) -> Result<()> {
    let sandbox = Sandbox::default();
    eprintln!("==> cargo install --git ({profile} profile)");
    let installed = install(&sandbox, profile)?;
    run_example(&sandbox, &installed, sandbox.command(&installed).arg("clang++-22"))?;

    eprintln!("==> The archive");
    let archive = pack(&installed, &sandbox.path(""))?;
    fs::remove_file(installed)?;
    sandbox.command("tar").args(["--strip-components=1", "-xf"]).arg(archive).run()?;
    let offcc = sandbox.path("bin/offcc");
    run_example(&sandbox, &offcc, &mut sandbox.command(sandbox.path("bin/offc++")))?;
    let program = Program::ask(&offcc)?;
    check_names(&sandbox, &program)?;
    check_manual(&sandbox, &program)?;
    check_completions(&sandbox)
}

fn install(sandbox: &Sandbox, profile: &str) -> Result<PathBuf> {
    let (prefix, target) = (sandbox.path("cargo"), target_dir()?);
    // Always the same URL, because Cargo keeps a clone for each.
    let repository = target.join("install-check.git");
    snapshot(sandbox, &repository)?;
    let scratch = tempfile::tempdir_in(&target)?;
    let built = if profile == "dev" { "debug" } else { profile };
    borrow_dependencies(&target.join(built), &scratch.path().join(built))?;

    let url = format!("file://{}", repository.display());
    let mut install = cargo();
    install.args(["install", "--locked", "--profile", profile, "--git", &url, "offcc"]);
    install.arg("--root").arg(&prefix).arg("--target-dir").arg(scratch.path()).read()?;
    Ok(prefix.join("bin/offcc"))
}

/// Saves building other people's crates again. Our own must not be shared: Cargo never looks at
/// the dates of files in its clones, so it would take any earlier build of them for current.
fn borrow_dependencies(from: &Path, to: &Path) -> Result<()> {
    for folder in [".fingerprint", "build", "deps"] {
        let entries = fs::read_dir(from.join(folder)).into_iter().flatten().flatten();
        let others = entries.filter(|it| !it.file_name().to_string_lossy().contains("offcc"));
        let others = Vec::from_iter(others.map(|entry| entry.path()));
        if !others.is_empty() {
            fs::create_dir_all(to.join(folder))?;
            Command::new("cp")
                .args(["--archive", "--link"])
                .args(others)
                .arg(to.join(folder))
                .run()?;
        }
    }
    Ok(())
}

/// Commits the working tree to a new repository. The same tree gives the same commit.
fn snapshot(sandbox: &Sandbox, repository: &Path) -> Result<()> {
    clear(repository)?;
    let git = |args: &[&str]| {
        let mut git = sandbox.command("git");
        git.current_dir(root()).env("GIT_DIR", repository).env("GIT_WORK_TREE", root());
        git.envs(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"].map(|name| (name, "@0 +0000")));
        git.args(["-c", "user.name=xtask", "-c", "user.email="]).args(args).read()
    };
    git(&["init", "--initial-branch=main"])?;
    git(&["add", "--all"])?;
    git(&["commit", "--message=Snapshot"]).map(drop)
}

fn run_example(sandbox: &Sandbox, offcc: &Path, driver: &mut Command) -> Result<()> {
    fs::copy(example("integrate.cpp"), sandbox.path("integrate.cpp"))?;
    driver.args(OPENMP_ON_CPU).args(["-v", "integrate.cpp", "-o", "integrate"]);
    let commands = Finished::of(driver).ok().stderr();
    let own_step = format!("\"{}\" link-wrapper", offcc.canonicalize()?.display());
    ensure!(commands.contains(&own_step), "{} did not link:\n{commands}", offcc.display());
    sandbox.command(sandbox.path("integrate")).env("OMP_TARGET_OFFLOAD", "mandatory").run()?;
    Ok(fs::remove_file(sandbox.path("integrate"))?)
}

fn check_names(sandbox: &Sandbox, program: &Program) -> Result<()> {
    let folder = sandbox.path(STAND_INS);
    ensure!(folder.join("clang-linker-wrapper").exists(), "the archive has no other names");
    for subcommand in &program.subcommands {
        let help = sandbox.command("bin/offcc").args([&subcommand.name, "--help"]).read()?;
        for name in subcommand.replaces() {
            let answer = sandbox.command(folder.join(name)).arg("--help").read()?;
            ensure!(answer == help, "{name} does not act as `offcc {}`", subcommand.name);
        }
    }
    Ok(())
}

fn check_manual(sandbox: &Sandbox, program: &Program) -> Result<()> {
    let shown = sandbox.run("man", ["--warnings", "--local-file", MANUAL]).ok();
    ensure!(shown.stderr().is_empty(), "the man page has faults:\n{}", shown.stderr());
    let page = shown.stdout();
    ensure!(!page.contains("-fsyntax-only"), "the man page repeats Clang's help");
    let flags = program.subcommands.iter().flat_map(|subcommand| subcommand.help.flags());
    for word in flags.chain(program.help.flags()).chain(["OFFCC_CLANG"]) {
        ensure!(page.contains(word), "the man page lacks {word}");
    }
    Ok(())
}

fn check_completions(sandbox: &Sandbox) -> Result<()> {
    for (shell, file, script) in SHELLS {
        for (line, wanted) in COMPLETIONS {
            let mut command = sandbox.command(shell);
            command.env("PATH", format!("{}:/usr/bin", sandbox.path("bin").display()));
            command.args(["-c", script]).env("FILE", sandbox.path(file)).env("LINE", line);
            let offered = command.read().with_context(|| format!("completing `{line}`"))?;
            ensure!(offered.trim() == wanted, "{shell} completes `{line}` to {offered:?}");
        }
    }
    Ok(())
}
