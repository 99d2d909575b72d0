//! One file for three architectures with the cache off, beside Clang and `nvcc --threads`.

use std::process::Command;

use anyhow::{Context, Result};

use super::BenchOptions;
use super::report::Report;
use super::timing::{TimedCommand, time_interleaved};
use crate::harness::{Harness, cores};
use crate::language::{Language, nvcc_targets};
use crate::workspace::example;

const CASES: [(&str, &str, Language); 5] = [
    ("Light CUDA", "saxpy.cu", Language::Cuda),
    ("Thrust", "scan.cu", Language::Cuda),
    ("Template-heavy CUDA", "matmul.cu", Language::Cuda),
    ("HIP", "histogram.hip", Language::Hip),
    ("OpenMP", "integrate.cpp", Language::OpenMp),
];

pub(super) fn run(harness: &Harness, options: &BenchOptions, report: &mut Report) -> Result<()> {
    for (case, source, language) in CASES {
        let archs = language.archs(3);
        let compile = |name: &str, mut driver: Command, flags: Vec<String>| {
            driver.args(flags).arg("-c").arg(example(source)).args(["-o", "out.o"]);
            TimedCommand::new(harness, name, driver)
        };
        let mut commands = vec![
            compile("offcc", harness.offcc_clang(), language.comparable_flags(archs))?,
            compile("Clang", harness.clang(), language.comparable_flags(archs))?,
        ];
        if language == Language::Cuda {
            let name = format!("nvcc --threads {}", cores());
            commands.push(compile(&name, harness.cuda("nvcc"), nvcc_flags(archs))?);
        }
        time_interleaved(case, &mut commands, options.runs)?;

        let [ours, clangs] = [0, 1].map(|index| commands[index].output("out.o"));
        language.compare(harness, [&ours, &clangs], archs).context(case)?;
        report.speed(case, &commands, 1.8);
    }
    Ok(())
}

fn nvcc_flags(archs: &[&str]) -> Vec<String> {
    [nvcc_targets(archs), vec!["-O3".into(), format!("--threads={}", cores())]].concat()
}
