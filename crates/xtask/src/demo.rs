//! `cargo xtask demo`: the examples, compiled by Clang and by offcc side by side.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};

use crate::lab::{Lab, cores, use_cache};
use crate::language::{Language, OPENMP_ON_CPU};
use crate::process::Run;
use crate::setup;
use crate::table::Table;
use crate::workspace::{self, example};

const EXAMPLES: [(&str, Language); 4] = [
    ("saxpy.cu", Language::Cuda),
    ("matmul.cu", Language::Cuda),
    ("histogram.hip", Language::Hip),
    ("integrate.cpp", Language::OpenMp),
];

pub(crate) fn run(offcc: Option<PathBuf>) -> Result<()> {
    setup::ensure([&setup::EXAMPLES])?;
    let offcc = workspace::offcc(offcc)?;
    let lab = Lab::new(&offcc);

    let header = ["Example", "Architectures", "Clang 22", "offcc", "Speed", "Again", "Device code"];
    let mut table = Table::new(&header);
    for (name, language) in EXAMPLES {
        compare(&lab, name, language, &mut table).with_context(|| format!("examples/{name}"))?;
    }
    println!("\nOne compile each at -O3, on {} cores.", cores());
    println!("offcc starts with an empty cache, and then compiles the same again:\n\n{table}");
    run_openmp(&lab)?;

    let link = link_as_cxx(&offcc)?;
    println!("\nUse these in place of clang and clang++:");
    println!("    {}\n    {}", offcc.display(), link.display());
    Ok(())
}

fn compare(lab: &Lab, name: &str, language: Language, table: &mut Table) -> Result<()> {
    eprintln!("==> Compiling examples/{name} ({})", language.name());
    let archs = language.archs(3);
    let seconds = |mut driver: Command, archs: &[&str], output: &Path| -> Result<f64> {
        driver.args(language.comparable_flags(archs)).arg("-c").arg(example(name));
        let start = Instant::now();
        driver.arg("-o").arg(output).run()?;
        Ok(start.elapsed().as_secs_f64())
    };
    let (ours, clangs) = (lab.path("offcc.o"), lab.path("clang.o"));
    // Otherwise whoever goes first would pay for reading the tools and headers from disk.
    seconds(lab.clang(), &archs[..1], &clangs)?;
    let clang = seconds(lab.clang(), archs, &clangs)?;
    let cache = lab.folder()?;
    let checked = || -> Result<f64> {
        let mut offcc = lab.offcc_clang();
        use_cache(&mut offcc, &cache);
        let seconds = seconds(offcc, archs, &ours)?;
        language.compare(lab, [&ours, &clangs], archs)?;
        fs::remove_file(&ours)?;
        Ok(seconds)
    };
    let (offcc, again) = (checked()?, checked()?);
    table.row(&[
        name,
        &archs.join(" "),
        &format!("{clang:.2} s"),
        &format!("{offcc:.2} s"),
        &format!("{:.2}x", clang / offcc),
        &format!("{again:.3} s"),
        "identical",
    ]);
    Ok(())
}

fn run_openmp(lab: &Lab) -> Result<()> {
    eprintln!("==> Linking examples/integrate.cpp with offcc, to run with the CPU as its device");
    let (source, program) = (example("integrate.cpp"), lab.path("integrate"));
    lab.offcc_clang().arg("-O3").args(OPENMP_ON_CPU).arg(source).arg("-o").arg(&program).run()?;
    lab.command(program).env("OMP_TARGET_OFFLOAD", "mandatory").run()
}

fn link_as_cxx(offcc: &Path) -> Result<PathBuf> {
    let link = offcc.with_file_name("offc++");
    let target = Path::new(offcc.file_name().context("offcc has no file name")?);
    if !fs::read_link(&link).is_ok_and(|existing| existing == target) {
        symlink(target, &link).with_context(|| format!("cannot create {}", link.display()))?;
    }
    Ok(link)
}
