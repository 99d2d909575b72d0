//! The doctor's report on nvcc: whether offcc plans its commands, caches them, and gets its object.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use anyhow::Result;
use bstr::ByteSlice;
use offcc_exec::Runner;

use super::findings::{Findings, Kind};
use crate::environment;

const SOURCE: &str = "__global__ void twice(float* x) { *x *= 2; }\n";

pub(super) fn check(nvcc: &Path, flags: &[OsString], findings: &mut Findings) -> Result<()> {
    let runner = Runner::new(None)?;
    let mut version = Command::new(nvcc);
    version.arg("--version");
    let version = runner.capture(version)?.stdout;
    let version = version.lines().find_map(|line| line.split_once_str(", V"));
    let version = version.map_or("of an unknown release".into(), |(_, it)| it.to_str_lossy());
    findings.add(Kind::Found, format_args!("nvcc {version} at {}", nvcc.display()));

    let [source, object, cache] = ["a.cu", "a.o", "cache"].map(|it| runner.temp_dir().join(it));
    fs::write(&source, SOURCE)?;
    let compile = |mut command: Command| {
        command.args(flags).arg("-c").arg(&source).arg("-o").arg(&object);
        runner.capture(command)
    };
    let offcc = |subcommand: &[&str]| {
        let mut command = Command::new(environment::own_path()?);
        command.args(subcommand).arg(nvcc).env("OFFCC_CACHE_DIR", &cache);
        for name in ["OFFCC_CACHE", "OFFCC_PLAIN", "OFFCC_PTXAS_THREADS", "OFFCC_REMOTE"] {
            command.env_remove(name);
        }
        compile(command)
    };

    let mut plain = Command::new(nvcc);
    plain.args(["--keep", "--keep-dir"]).arg(runner.temp_dir());
    let plain = compile(plain)?;
    if !plain.status.success() {
        findings.add(Kind::Problem, format_args!("nvcc alone fails: {}", first_error(&plain)));
        findings
            .add(Kind::Fix, "install a host compiler that it supports, and name it with -ccbin");
        return Ok(());
    }
    let expected = fs::read(&object)?;
    let ours = offcc(&[])?;
    if !ours.status.success() {
        findings.add(Kind::Problem, format_args!("offcc fails: {}", first_error(&ours)));
        return Ok(());
    }
    let explanation = offcc(&["cache", "explain"])?;
    if let Some((_, cause)) = explanation.stderr.split_once_str("offcc: note: ") {
        findings.add(Kind::Problem, cause.trim_ascii_end().as_bstr());
        return Ok(());
    }
    // Debug information has the folder of the intermediate files.
    let is_same = fs::read(&object)? == expected;
    findings.add(Kind::Ok, if is_same { "compiles to nvcc's object" } else { "compiles" });
    match explanation.stdout.lines().find(|line| !line.ends_with(b": hit")) {
        None => findings.add(Kind::Ok, "every step is cached"),
        Some(line) => findings.add(Kind::Note, line.as_bstr()),
    }
    Ok(())
}

fn first_error(output: &Output) -> String {
    let is_error = |line: &&[u8]| line.contains_str("error") || line.contains_str("fatal");
    let line = output.stderr.lines().find(is_error).unwrap_or(output.stderr.trim_ascii_end());
    line.to_str_lossy().into()
}
