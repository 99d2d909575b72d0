//! What offcc itself costs beside the tools it runs, for one real file and for many empty ones.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};

use super::own_cost::{OwnCost, measure};
use super::race::Samples;
use super::report::{Report, SIZES, Target};
use crate::lab::{Lab, cores};
use crate::language::Language;
use crate::table::Table;
use crate::workspace::example;

const FILES: [(&str, Language); 3] = [
    ("saxpy.cu", Language::Cuda),
    ("histogram.hip", Language::Hip),
    ("integrate.cpp", Language::OpenMp),
];

const HEADER: [&str; 8] = [
    "Case",
    "Own CPU: median (range)",
    "Of it, steps",
    "Own memory",
    "Steps",
    "Tools",
    "Starting the tools",
    "Runs",
];

struct Figures {
    cpu: f64,
    megabytes: f64,
}

pub(super) fn run(lab: &Lab, runs: usize, report: &mut Report) -> Result<()> {
    let mut table = Table::new(&HEADER);
    for (source, language) in FILES {
        let case = format!("{}, three architectures", language.name());
        let own = repeat(&mut table, &case, 1, runs, || {
            let mut offcc = lab.offcc_clang();
            offcc.args(language.flags(language.archs(3))).arg("-c").arg(example(source));
            offcc
        })?;
        report.judge(&format!("{case}: own CPU"), own.cpu * 1e3, Target::AtMost(10.0), " ms");
        report.judge(&format!("{case}: own memory"), own.megabytes, Target::AtMost(30.0), " MB");
    }

    let (mut cpu, mut memory) = (Vec::new(), Vec::new());
    for size in SIZES {
        let own = empty_inputs(lab, &mut table, size, runs)?;
        cpu.push(own.cpu);
        memory.push(own.megabytes);
    }
    report.linear("Own CPU per input", &cpu);
    // Memory hardly grows at first, so the cost per added input would be mostly noise.
    let what = "Own memory for 1,000 inputs over that for 100";
    report.judge(what, memory[2] / memory[1], Target::AtMost(10.0), "x");
    println!("{table}");
    Ok(())
}

fn empty_inputs(lab: &Lab, table: &mut Table, count: usize, runs: usize) -> Result<Figures> {
    let sources: Vec<_> = (0..count).map(|index| format!("empty-{index}.cu")).collect();
    sources.iter().try_for_each(|source| fs::write(lab.path(source), ""))?;
    // A thousand inputs average out their own noise, and take most of a minute.
    let runs = if count < 1000 { runs } else { runs.div_ceil(3) };
    repeat(table, &format!("Empty CUDA files: {count}"), 0, runs, || {
        let mut offcc = lab.offcc_clang();
        offcc.args(Language::Cuda.flags(&["sm_80"])).args(["-nogpuinc", "-nogpulib", "-c"]);
        offcc.args(&sources);
        offcc
    })
}

fn repeat(
    table: &mut Table,
    case: &str,
    warm_ups: usize,
    runs: usize,
    command: impl Fn() -> Command,
) -> Result<Figures> {
    eprintln!("==> {case}");
    let costs = (0..warm_ups + runs).map(|_| measure(&mut command()));
    let costs = costs.collect::<Result<Vec<_>>>().context(case.to_owned())?.split_off(warm_ups);
    let samples = |seconds: fn(&OwnCost) -> f64| costs.iter().map(seconds).collect::<Samples>();
    let cpu = samples(|cost| cost.driver.cpu + steps_cpu(cost));
    let megabytes = costs.iter().map(peak).max().unwrap_or(0) as f64 / 1e6;
    table.row(&[
        case,
        &cpu.show(),
        &samples(steps_cpu).show_median(),
        &format!("{megabytes:.1} MB"),
        &costs[0].steps.len().to_string(),
        &costs[0].tools.to_string(),
        &samples(|cost| cost.tool_start).show_median(),
        &runs.to_string(),
    ]);
    Ok(Figures { cpu: cpu.median(), megabytes })
}

fn steps_cpu(cost: &OwnCost) -> f64 {
    cost.steps.iter().fold(0.0, |sum, step| sum + step.cpu)
}

/// An upper bound: the driver's peak, as if the largest steps had theirs at that moment, one per core.
fn peak(cost: &OwnCost) -> u64 {
    let mut steps: Vec<_> = cost.steps.iter().map(|step| step.peak).collect();
    steps.sort_unstable();
    cost.driver.peak + steps.iter().rev().take(cores()).sum::<u64>()
}
