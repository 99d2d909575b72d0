//! One file for three architectures with the cache off, beside Clang and `nvcc --threads`.

use std::process::Command;

use anyhow::{Context, Result};

use super::BenchOptions;
use super::race::{Contender, race};
use super::report::Report;
use crate::lab::{Lab, cores};
use crate::language::{Language, nvcc_targets};
use crate::workspace::example;

const CASES: [(&str, &str, Language); 5] = [
    ("Light CUDA", "saxpy.cu", Language::Cuda),
    ("Thrust", "scan.cu", Language::Cuda),
    ("Template-heavy CUDA", "matmul.cu", Language::Cuda),
    ("HIP", "histogram.hip", Language::Hip),
    ("OpenMP", "integrate.cpp", Language::OpenMp),
];

pub(super) fn run(lab: &Lab, settings: &BenchOptions, report: &mut Report) -> Result<()> {
    for (case, source, language) in CASES {
        let archs = language.archs(3);
        let compile = |name: &str, mut driver: Command, flags: Vec<String>| {
            driver.args(flags).arg("-c").arg(example(source)).args(["-o", "out.o"]);
            Contender::new(lab, name, driver)
        };
        let mut contenders = vec![
            compile("offcc", lab.offcc_clang(), language.comparable_flags(archs))?,
            compile("Clang", lab.clang(), language.comparable_flags(archs))?,
        ];
        if language == Language::Cuda {
            let name = format!("nvcc --threads {}", cores());
            contenders.push(compile(&name, lab.cuda("nvcc"), nvcc_flags(archs))?);
        }
        race(case, &mut contenders, settings.runs)?;

        let [ours, clangs] = [0, 1].map(|index| contenders[index].output("out.o"));
        language.compare(lab, [&ours, &clangs], archs).context(case)?;
        report.speed(case, &contenders, 1.8);
    }
    Ok(())
}

fn nvcc_flags(archs: &[&str]) -> Vec<String> {
    [nvcc_targets(archs), vec!["-O3".into(), format!("--threads={}", cores())]].concat()
}
