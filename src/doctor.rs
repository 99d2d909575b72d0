//! `offcc doctor`: what was found and why, a test build of each language, and how to mend a gap.

mod cuda;
mod findings;
mod hip;
mod openmp;
mod patient;
mod remote;

use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::{Result, ensure};
use offcc_toolchain::Dialect;

use findings::{Findings, Kind};
use patient::Patient;

const HELP: &str = "\
Usage: offcc doctor [COMPILER] [FLAGS]

Shows which Clang, CUDA and ROCm offcc would use and why, builds a small program in each language,
and says what to install or pass where one fails. FLAGS go to every build, so name your own
architectures and paths to try those. With OFFCC_REMOTE, it also tries that server.

Exits with 1 if there is a problem, or if no language works. A missing toolchain is no problem.
";

type Examine = fn(&Patient, &mut Findings) -> Result<()>;

const SECTIONS: &[(&str, Examine)] = &[
    ("Clang", clang),
    ("CUDA", cuda::examine),
    ("HIP", hip::examine),
    ("OpenMP", openmp::examine),
];

pub(crate) fn run(args: &[OsString]) -> Result<()> {
    if matches!(args, [only] if only == "--help" || only == "-h") {
        return Ok(io::stdout().write_all(HELP.as_bytes())?);
    }
    let patient = Patient::new(args)?;
    let (mut problems, mut successes) = (0, 0);
    for (title, examine) in SECTIONS {
        let mut findings = Findings::default();
        examine(&patient, &mut findings)?;
        write!(io::stdout(), "{title}\n{findings}")?;
        problems += findings.count(Kind::Problem);
        successes += findings.count(Kind::Ok);
    }
    if let Some(settings) = offcc_remote::Settings::from_environment()? {
        let mut findings = Findings::default();
        remote::examine(&patient, settings, &mut findings)?;
        write!(io::stdout(), "Remote\n{findings}")?;
        problems += findings.count(Kind::Problem);
    }
    let plural = if problems == 1 { "" } else { "s" };
    ensure!(problems == 0, "{problems} problem{plural} found");
    ensure!(successes > 0, "no language works");
    Ok(())
}

fn clang(patient: &Patient, findings: &mut Findings) -> Result<()> {
    let (path, release) = (patient.clang.path().display(), patient.release);
    findings.add(Kind::Found, format_args!("Clang {release} at {path} ({})", patient.origin));
    if patient.clang.unwrapped_path() != patient.clang.path() {
        let real = patient.clang.unwrapped_path().display();
        findings.add(Kind::Note, format_args!("it is a wrapper that runs {real}"));
    }
    for arch in patient.archs.iter().filter(|it| !it.starts_with("sm_") && !it.starts_with("gfx")) {
        let advice = "name architectures such as sm_80 and gfx90a";
        findings.add(Kind::Note, format_args!("no test uses '{arch}'; {advice}"));
    }
    let (oldest, newest) = (Dialect::OLDEST_VERSION, Dialect::NEWEST_VERSION);
    if release < oldest {
        findings.add(Kind::Problem, "offcc leaves every command to a Clang this old");
        findings
            .add(Kind::Fix, format_args!("install Clang {oldest} or newer, or set OFFCC_CLANG"));
    } else if release > newest {
        findings.add(
            Kind::Note,
            format_args!(
                "offcc knows Clang up to {newest}; this one runs links and packaging itself"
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
