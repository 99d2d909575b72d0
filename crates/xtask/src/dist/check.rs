//! `cargo xtask install-check`: each way to install, tried outside the checkout.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use offcc_testkit::{Finished, Sandbox, nvcc_13, program};

use super::{BASH, FISH, LIBEXEC, MANUAL, Packages, VERSION, ZSH, glibc, pack};
use crate::harness::clear;
use crate::language::OPENMP_ON_CPU;
use crate::process::Run;
use crate::setup;
use crate::workspace::{cargo, example, root, target_dir};

/// Each script prints the completions of the command line in `$LINE`, from the file in `$FILE`.
const SHELLS: [(&str, &str, &str); 3] = [
    (
        "bash",
        BASH,
        r#"source "$FILE"; COMP_WORDS=($LINE); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _offcc offcc "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; printf '%s\n' "${COMPREPLY[@]}""#,
    ),
    (
        // zsh completes only on a terminal. This types the line and a tab into one, and then
        // puts a command in front of it that saves the last word.
        "zsh",
        ZSH,
        r#"zmodload zsh/zpty; zpty shell zsh -fi
        zpty -w shell 'TMOUT=60; bindkey -e; fpath+=$FILE:h; autoload compinit; compinit -uD'
        zpty -w shell 'save() { print -r -- $@[-1] > offered; exit }'
        zpty -w shell "$LINE"$'\t\C-asave '
        zpty -r shell > /dev/null; cat offered && rm offered"#,
    ),
    ("fish", FISH, "source $FILE; complete -C $LINE | cut -f1"),
];

const COMPLETIONS: [(&str, &str); 8] = [
    ("offcc insp", "inspect"),
    ("offcc inspect --req", "--require"),
    ("offcc cache expl", "explain"),
    ("offcc bundler --unb", "--unbundle"),
    ("offcc link-wrapper --emit-f", "--emit-fatbin-only"),
    ("offcc -c --offload-host-o", "--offload-host-only"),
    ("offcc hipcc --genc", "--genco"),
    ("offcc hipcc -c --offload-host-o", "--offload-host-only"),
];

pub(crate) fn run(profile: &str) -> Result<()> {
    setup::ensure([&setup::TESTS, &setup::INSTALL_CHECK])?;
    eprintln!("==> cargo install --git ({profile} profile)");
    let sandbox = Sandbox::default();
    let installed = install(&sandbox, profile)?;
    run_example(&sandbox, &installed, sandbox.command(&installed).arg("clang++-22"))?;

    let Packages { archive, wheel } = pack(&glibc::build(profile)?, &sandbox.path(""))?;
    fs::remove_file(installed)?;
    eprintln!("==> The archive");
    check_archive(&archive)?;
    eprintln!("==> The wheel");
    check_wheel(&wheel)
}

fn check_archive(archive: &Path) -> Result<()> {
    let sandbox = Sandbox::default();
    sandbox.command("tar").args(["--strip-components=1", "-xf"]).arg(archive).run()?;
    let offcc = sandbox.path("bin/offcc");
    glibc::switch_to_old_loader(&offcc)?;
    run_example(&sandbox, &offcc, &mut sandbox.command(sandbox.path("bin/offc++")))?;
    check_names(&sandbox)?;
    check_manual(&sandbox, None)?;
    for subcommand in offcc_cli::commands::offcc().get_subcommands() {
        check_manual(&sandbox, Some(subcommand.get_name()))?;
    }
    check_completions(&sandbox)
}

fn check_wheel(wheel: &Path) -> Result<()> {
    let sandbox = Sandbox::default();
    // Unlike pip, this compares each file with its hash in RECORD.
    setup::wheel().args(["unpack", "--dest"]).arg(sandbox.tmp()).arg(wheel).read()?;
    sandbox.command(program("python3")).args(["-m", "venv", "venv"]).read()?;
    let before = sandbox.files();
    let pip = || sandbox.command(sandbox.path("venv/bin/pip"));
    pip().args(["install", "--no-index"]).arg(wheel).read()?;

    let [offcc, for_cxx] = ["offcc", "offc++"].map(|name| sandbox.path("venv/bin").join(name));
    run_example(&sandbox, &for_cxx, &mut sandbox.command(&for_cxx))?;
    glibc::switch_to_old_loader(&offcc)?;
    check_nvcc_is_cached(&sandbox)?;

    pip().args(["uninstall", "--yes", "offcc"]).read()?;
    let mut left = sandbox.files();
    left.retain(|file| file.starts_with("venv/") && !before.contains(file));
    ensure!(left.is_empty(), "pip leaves {left:?} behind");
    Ok(())
}

/// Compiles as PyTorch does, with the virtual environment on `PATH`.
fn check_nvcc_is_cached(sandbox: &Sandbox) -> Result<()> {
    sandbox.write("k.cu", "__global__ void twice(float* x) { *x *= 2; }\n");
    let offcc = |subcommand: &[&str]| {
        let mut command = sandbox.command("offcc");
        command.env("PATH", format!("{}:/usr/bin", sandbox.path("venv/bin").display()));
        command.args(subcommand).arg(nvcc_13()).args(["-arch=sm_90", "-c", "k.cu"]).read()
    };
    offcc(&[])?;
    sandbox.command("venv/bin/offcc").args(["inspect", "--require=sm_90", "k.o"]).read()?;
    let jobs = offcc(&["cache", "explain"])?;
    let all_hit = jobs.contains("ptxas") && jobs.lines().all(|job| job.ends_with(": hit"));
    ensure!(all_hit, "the wheel's offcc did not cache every job:\n{jobs}");
    Ok(())
}

fn install(sandbox: &Sandbox, profile: &str) -> Result<PathBuf> {
    let (prefix, target) = (sandbox.path("cargo"), target_dir()?);
    // Always the same URL, because Cargo keeps a clone for each.
    let repository = target.join("install-check.git");
    let commit = snapshot(sandbox, &repository)?;
    let scratch = tempfile::tempdir_in(&target)?;
    let built = if profile == "dev" { "debug" } else { profile };
    reuse_dependencies(&target.join(built), &scratch.path().join(built))?;

    let url = format!("file://{}", repository.display());
    let mut install = cargo();
    install.args(["install", "--locked", "--profile", profile, "--git", &url, "offcc"]);
    if profile == "dev" {
        // Only an optimised build names its commit.
        install.arg("--config=profile.dev.package.offcc-cli.opt-level=1");
    }
    install.arg("--root").arg(&prefix).arg("--target-dir").arg(scratch.path()).read()?;
    let offcc = prefix.join("bin/offcc");
    let version = sandbox.command(&offcc).arg("version").read()?;
    let expected = format!("offcc {VERSION} ({})\n", commit.trim_end());
    ensure!(version == expected, "`offcc version` prints {version:?}, not {expected:?}");
    Ok(offcc)
}

/// Reuses the build of third-party crates. offcc's own crates are left out: Cargo ignores the
/// modification times in a Git source, so it would take any earlier build of them as up to date.
fn reuse_dependencies(from: &Path, to: &Path) -> Result<()> {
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

/// Commits the working tree to a new repository, and returns the commit. The same tree gives the
/// same one.
fn snapshot(sandbox: &Sandbox, repository: &Path) -> Result<String> {
    clear(repository)?;
    let git = |args: &[&str]| {
        let mut git = sandbox.command("git");
        git.current_dir(root()).env("GIT_DIR", repository).env("GIT_WORK_TREE", root());
        git.envs(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"].map(|name| (name, "@0 +0000")));
        git.args(["-c", "user.name=xtask", "-c", "user.email="]).args(args).read()
    };
    git(&["init", "--initial-branch=main"])?;
    git(&["add", "--all"])?;
    git(&["commit", "--message=Snapshot"])?;
    git(&["rev-parse", "--short=12", "HEAD"])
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

fn check_names(sandbox: &Sandbox) -> Result<()> {
    for (name, subcommand) in offcc_cli::PROGRAM_ALIASES {
        let help = sandbox.command("bin/offcc").args([subcommand, "--help"]).read()?;
        let answer = sandbox.command(sandbox.path(LIBEXEC).join(name)).arg("--help").read()?;
        ensure!(answer == help, "{name} does not act as `offcc {subcommand}`");
    }
    Ok(())
}

/// A man page must name every flag and variable that the command's `--help` does.
fn check_manual(sandbox: &Sandbox, subcommand: Option<&str>) -> Result<()> {
    let page = subcommand.map_or("offcc".into(), |name| format!("offcc-{name}"));
    let mut man = sandbox.command("man");
    man.args(["--warnings", "--no-hyphenation", "--local-file", &format!("{MANUAL}/{page}.1")]);
    let shown = Finished::of(&mut man).ok();
    ensure!(shown.stderr().is_empty(), "{page}.1 has faults:\n{}", shown.stderr());
    let text = shown.stdout();
    ensure!(!text.contains("-fsyntax-only"), "{page}.1 repeats Clang's help");
    let help = sandbox.command("bin/offcc").args(subcommand).arg("--help").read()?;
    let words = help.split([' ', '\n', ',', '=', '\'', ')']);
    for word in words.filter(|word| word.starts_with('-') || word.starts_with("OFFCC_")) {
        ensure!(text.contains(word), "{page}.1 lacks {word}");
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
            // zsh adds the `=` of a flag that takes a value.
            let word = offered.trim().trim_end_matches('=');
            ensure!(word == wanted, "{shell} completes `{line}` to {offered:?}");
        }
    }
    Ok(())
}
