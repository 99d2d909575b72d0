//! Bundles, unbundles and lists a HIP fat binary of 500 MB, beside `clang-offload-bundler`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::BenchOptions;
use super::report::Report;
use super::timing::{TimedCommand, time_interleaved};
use crate::harness::Harness;
use crate::language::Language;
use crate::process::Run;

const TOTAL_BYTES: usize = 500_000_000;

pub(super) fn run(harness: &Harness, options: &BenchOptions, report: &mut Report) -> Result<()> {
    let archs = Language::Hip.archs(4);
    let images = write_images(harness, archs)?;
    let targets: Vec<_> = archs.iter().map(|a| format!("hipv4-amdgcn-amd-amdhsa--{a}")).collect();
    let mut measure =
        |case: &str, flags: Vec<String>, check: &dyn Fn(&[TimedCommand]) -> Result<()>| {
            let bundler = |name: &str, mut command: Command| {
                command.arg("-type=o").args(&flags);
                TimedCommand::new(harness, name, command)
            };
            let mut commands = [
                bundler("offcc bundler", harness.offcc("bundler"))?,
                bundler("clang-offload-bundler", harness.llvm("clang-offload-bundler"))?,
            ];
            time_interleaved(case, &mut commands, options.runs)?;
            check(&commands).context(case.to_owned())?;
            report.speed(case, &commands, 1.0);
            anyhow::Ok(commands)
        };

    let mut flags = vec![
        format!("-targets=host-x86_64-unknown-linux-gnu,{}", targets.join(",")),
        "-bundle-align=4096".into(),
        "-output=bundle".into(),
        "-input=/dev/null".into(),
    ];
    flags.extend(images.iter().map(|image| input(image)));
    let [_, llvms] = measure("Bundle", flags, &|commands| {
        same(&commands[0].output("bundle"), &commands[1].output("bundle"))
    })?;
    let bundle = input(&llvms.output("bundle"));

    let mut flags = vec!["-unbundle".into(), format!("-targets={}", targets.join(","))];
    flags.extend(archs.iter().map(|arch| format!("-output={arch}")).chain([bundle.clone()]));
    measure("Unbundle", flags, &|commands| {
        let mut pairs = archs.iter().zip(&images);
        pairs.try_for_each(|(arch, image)| same(&commands[0].output(arch), image))
    })?;

    measure("List", vec!["-list".into(), bundle], &|commands| {
        ensure!(listed(&commands[0])? == listed(&commands[1])?, "the lists differ");
        Ok(())
    })?;
    Ok(())
}

fn write_images(harness: &Harness, archs: &[&str]) -> Result<Vec<PathBuf>> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut block = vec![0; 1_000_000];
    let write = |arch: &&str| {
        random.fill(&mut block);
        fs::write(harness.path(arch), block.repeat(TOTAL_BYTES / archs.len() / block.len()))?;
        // Otherwise the kernel would write the file to disk while a command is being timed.
        fs::File::open(harness.path(arch))?.sync_all()?;
        Ok(harness.path(arch))
    };
    archs.iter().map(write).collect()
}

fn input(file: &Path) -> String {
    format!("-input={}", file.display())
}

fn same(one: &Path, other: &Path) -> Result<()> {
    Command::new("cmp").arg(one).arg(other).run()
}

/// Sorted, because LLVM's order is that of a hash table.
fn listed(timed: &TimedCommand) -> Result<Vec<String>> {
    let list = fs::read_to_string(timed.output("stdout"))?;
    let mut entries: Vec<_> = list.lines().map(String::from).collect();
    entries.sort();
    Ok(entries)
}
