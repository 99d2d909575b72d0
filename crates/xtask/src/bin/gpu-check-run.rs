//! The entry point of the folder that `cargo xtask gpu-check` builds, where it is named `run`.
//!
//! Each line of the file `checks` beside it is a program, followed by any `NAME=VALUE` settings.

use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

fn main() -> ExitCode {
    match run_all() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("gpu-check: error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run_all() -> Result<()> {
    let folder = env::current_exe()?.with_file_name("");
    let list = folder.join("checks");
    let checks = fs::read_to_string(&list).with_context(|| list.display().to_string())?;
    let gpu = run(&folder, "find-gpu").context("no usable NVIDIA GPU")?;
    println!("GPU: {}", gpu.trim_end());

    let (total, mut failed) = (checks.lines().count(), 0);
    ensure!(total > 0, "{} is empty", list.display());
    for check in checks.lines() {
        match run(&folder, check) {
            Ok(_) => println!("PASS {check}"),
            Err(error) => {
                println!("FAIL {check}: {error:#}");
                failed += 1;
            }
        }
    }
    ensure!(failed == 0, "{failed} of {total} checks failed");
    println!("All {total} checks passed");
    Ok(())
}

fn run(folder: &Path, check: &str) -> Result<String> {
    let mut words = check.split(' ');
    let program = folder.join(words.next().unwrap_or_default());
    let output = Command::new(&program)
        .envs(words.filter_map(|setting| setting.split_once('=')))
        .output()
        .with_context(|| format!("cannot run {}", program.display()))?;
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(output.status.success(), "{} ({})", printed.trim_end(), output.status);
    Ok(printed)
}
