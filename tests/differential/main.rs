//! Holds offcc's phases, bindings, commands and refusals to Clang's, on generated command lines.

mod command_line;
mod compare;
mod known;

use std::collections::BTreeMap;
use std::{env, thread};

use offcc_testkit::{Llvm, Sandbox};

use command_line::CommandLine;
use compare::{Look, Outcome};

const COMMAND_LINES: u64 = 1000;
/// Commands are compared for one line in this many, to keep the test short.
const COMMANDS_EVERY: u64 = 8;

#[test]
fn agrees_with_clang() {
    Llvm::named().unwrap_or(Llvm::ALL.into()).into_iter().for_each(agrees_with);
}

/// `OFFCC_TEST_SEEDS=7,1000..2000` tries other seeds.
fn seeds() -> Vec<u64> {
    let Ok(list) = env::var("OFFCC_TEST_SEEDS") else { return (0..COMMAND_LINES).collect() };
    let number = |text: &str| text.parse::<u64>().expect("a seed");
    let ranges = list.split(',').map(|item| match item.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(item)..number(item) + 1,
    });
    ranges.flatten().collect()
}

fn agrees_with(llvm: Llvm) {
    let seeds = seeds();
    let outcomes: Vec<_> = thread::scope(|scope| {
        let halves = seeds.chunks(seeds.len().div_ceil(2));
        let workers: Vec<_> =
            halves.map(|half| scope.spawn(move || compare_all(llvm, half))).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    let mut counts = BTreeMap::new();
    let mut failures = Vec::new();
    for outcome in outcomes {
        match outcome {
            Outcome::Counted(name) => *counts.entry(name).or_insert(0) += 1,
            Outcome::Failed(report) => failures.push(report),
        }
    }
    println!("{counts:#?}");
    failures.sort_by_key(String::len);
    assert!(
        failures.is_empty(),
        "{} comparisons failed:\n\n{}",
        failures.len(),
        failures.join("\n\n")
    );

    // A chosen few cannot show every kind of outcome.
    if seeds.len() >= COMMAND_LINES as usize {
        assert_varied(&counts);
    }
}

fn assert_varied(counts: &BTreeMap<&str, usize>) {
    for name in [compare::SAME, compare::BOTH_REFUSE].into_iter().chain(known::REASONS) {
        assert!(counts.contains_key(name), "no command line showed: {name}");
    }
    assert!(counts[compare::BOTH_REFUSE] < counts[compare::SAME] / 2, "too many lines are refused");
}

fn compare_all(llvm: Llvm, seeds: &[u64]) -> Vec<Outcome> {
    let sandbox = Sandbox::default();
    command_line::write_inputs(&sandbox);
    let mut outcomes = Vec::new();
    for &seed in seeds {
        let line = CommandLine::generate(seed);
        let looks = [Look::Phases, Look::Bindings, Look::Commands];
        let count = if seed % COMMANDS_EVERY == 0 { 3 } else { 2 };
        outcomes
            .extend(looks[..count].iter().map(|&look| compare::run(&sandbox, llvm, &line, look)));
    }
    outcomes
}
