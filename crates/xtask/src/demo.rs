//! `cargo xtask demo`: the examples, compiled by Clang and by offcc side by side.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};

use crate::harness::{Harness, cores, use_cache};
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
    let harness = Harness::new(&offcc);

    let header = ["Example", "Architectures", "Clang 22", "offcc", "Speed", "Again", "Device code"];
    let mut table = Table::new(&header);
    for (name, language) in EXAMPLES {
        compare(&harness, name, language, &mut table)
            .with_context(|| format!("examples/{name}"))?;
    }
    println!("\nOne compile each at -O3, on {} cores.", cores());
    println!("offcc starts with an empty cache, and then compiles the same again:\n\n{table}");
    run_openmp(&harness)?;

    let link = link_as_cxx(&offcc)?;
    println!("\nUse these in place of clang and clang++:");
    println!("    {}\n    {}", offcc.display(), link.display());
    Ok(())
}

fn compare(harness: &Harness, name: &str, language: Language, table: &mut Table) -> Result<()> {
    eprintln!("==> Compiling examples/{name} ({})", language.name());
    let archs = language.archs(3);
    let seconds = |mut driver: Command, archs: &[&str], output: &Path| -> Result<f64> {
        driver.args(language.comparable_flags(archs)).arg("-c").arg(example(name));
        let start = Instant::now();
        driver.arg("-o").arg(output).run()?;
        Ok(start.elapsed().as_secs_f64())
    };
    let (ours, clangs) = (harness.path("offcc.o"), harness.path("clang.o"));
    // Warm the page cache, or the first compile to be timed would pay for reading tools and
    // headers.
    seconds(harness.clang(), &archs[..1], &clangs)?;
    let clang = seconds(harness.clang(), archs, &clangs)?;
    let cache = harness.folder()?;
    let checked = || -> Result<f64> {
        let mut offcc = harness.offcc_clang();
        use_cache(&mut offcc, &cache);
        let seconds = seconds(offcc, archs, &ours)?;
        language.compare(harness, [&ours, &clangs], archs)?;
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

fn run_openmp(harness: &Harness) -> Result<()> {
    eprintln!("==> Linking examples/integrate.cpp with offcc, to run with the CPU as its device");
    let (source, program) = (example("integrate.cpp"), harness.path("integrate"));
    harness
        .offcc_clang()
        .arg("-O3")
        .args(OPENMP_ON_CPU)
        .arg(source)
        .arg("-o")
        .arg(&program)
        .run()?;
    harness.command(program).env("OMP_TARGET_OFFLOAD", "mandatory").run()
}

fn link_as_cxx(offcc: &Path) -> Result<PathBuf> {
    let link = offcc.with_file_name("offc++");
    let target = Path::new(offcc.file_name().context("offcc has no file name")?);
    if !fs::read_link(&link).is_ok_and(|existing| existing == target) {
        symlink(target, &link).with_context(|| format!("cannot create {}", link.display()))?;
    }
    Ok(link)
}
