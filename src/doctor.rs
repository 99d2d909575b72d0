//! `offcc doctor`: what was found and why, a test build of each language, and how to fix a failure.

mod cache;
mod cuda;
mod findings;
mod hip;
mod nvcc;
mod openmp;
mod remote;
mod toolchain;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};

use anyhow::{Result, ensure};
use offcc_toolchain::{Clang, ClangRelease};

use findings::{Findings, Kind};
use toolchain::Toolchain;

type Check = fn(&Toolchain, &mut Findings) -> Result<()>;

const SECTIONS: &[(&str, Check)] =
    &[("Clang", clang), ("CUDA", cuda::check), ("HIP", hip::check), ("OpenMP", openmp::check)];

pub(crate) fn run(args: &[OsString]) -> Result<()> {
    if offcc_cli::is_help(args) {
        return offcc_cli::parse(offcc_cli::commands::doctor(), args, &mut io::stdout()).map(drop);
    }
    writeln!(io::stdout(), "offcc {}", offcc_cli::VERSION)?;
    match args.split_first() {
        Some((first, flags)) if crate::nvcc::is_nvcc(first) => return check_nvcc(first, flags),
        None if Clang::find().is_err() && crate::nvcc::find("nvcc".as_ref()).is_ok() => {
            return check_nvcc("nvcc".as_ref(), &[]);
        }
        _ => {}
    }
    let toolchain = Toolchain::new(args)?;
    let (mut problems, mut successes) = (0, 0);
    for (title, check) in SECTIONS {
        let mut findings = Findings::default();
        check(&toolchain, &mut findings)?;
        write!(io::stdout(), "{title}\n{findings}")?;
        problems += findings.count(Kind::Problem);
        successes += findings.count(Kind::Ok);
    }
    problems += check_cache()?;
    if let Some(config) = offcc_remote::RemoteConfig::from_environment()? {
        let mut findings = Findings::default();
        remote::check(&toolchain, config, &mut findings)?;
        write!(io::stdout(), "Remote\n{findings}")?;
        problems += findings.count(Kind::Problem);
    }
    ensure_no(problems)?;
    ensure!(successes > 0, "no language works");
    Ok(())
}

fn check_nvcc(name: &OsStr, flags: &[OsString]) -> Result<()> {
    let mut findings = Findings::default();
    nvcc::check(&crate::nvcc::find(name)?, flags, &mut findings)?;
    write!(io::stdout(), "nvcc\n{findings}")?;
    ensure_no(findings.count(Kind::Problem) + check_cache()?)
}

/// Returns the number of problems.
fn check_cache() -> Result<usize> {
    let mut findings = Findings::default();
    cache::check(&mut findings)?;
    write!(io::stdout(), "Cache\n{findings}")?;
    Ok(findings.count(Kind::Problem))
}

fn ensure_no(problems: usize) -> Result<()> {
    let plural = if problems == 1 { "" } else { "s" };
    ensure!(problems == 0, "{problems} problem{plural} found");
    Ok(())
}

fn clang(toolchain: &Toolchain, findings: &mut Findings) -> Result<()> {
    let (path, release) = (toolchain.clang.path().display(), toolchain.release);
    findings.add(Kind::Found, format_args!("Clang {release} at {path} ({})", toolchain.origin));
    if toolchain.clang.unwrapped_path() != toolchain.clang.path() {
        let real = toolchain.clang.unwrapped_path().display();
        findings.add(Kind::Note, format_args!("it is a wrapper that runs {real}"));
    }
    for arch in toolchain.archs.iter().filter(|it| !it.starts_with("sm_") && !it.starts_with("gfx"))
    {
        let advice = "name architectures such as sm_80 and gfx90a";
        findings.add(Kind::Note, format_args!("no test uses '{arch}'; {advice}"));
    }
    let (oldest, newest) = (ClangRelease::OLDEST_VERSION, ClangRelease::NEWEST_VERSION);
    if release < oldest {
        findings.add(Kind::Problem, "offcc leaves every command to a Clang this old");
        findings
            .add(Kind::Fix, format_args!("install Clang {oldest} or newer, or set OFFCC_CLANG"));
    } else if release > newest {
        findings.add(
            Kind::Note,
            format_args!(
                "offcc knows Clang up to {newest}; commands that link or package device code are left to Clang"
            ),
        );
    } else if release == 21 {
        findings.add(
            Kind::Note,
            "Clang 21 compiles HIP for only the first of --offload-arch=A,B; repeat the flag",
        );
    }
    Ok(())
}
