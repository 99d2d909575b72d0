//! Compares offcc's phases, bindings, commands and errors with Clang's, on generated command lines.

mod command_line;
mod compare;
mod known;

use std::collections::BTreeMap;
use std::{env, thread};

use offcc_testkit::{Llvm, Sandbox, Tier};

use command_line::CommandLine;
use compare::{Look, Outcome};

const LONG_TIER_LINES: usize = 1000;
const QUICK_TIER_LINES: usize = 24;
/// Commands are compared for one line in this many, to keep the test short.
const COMMANDS_EVERY: u64 = 8;

#[test]
fn agrees_with_clang() {
    Llvm::named().unwrap_or(Llvm::ALL.into()).into_iter().for_each(agrees_with);
}

/// `OFFCC_TEST_SEEDS=7,1000..2000` tries other seeds.
fn seeds() -> Vec<u64> {
    let Ok(list) = env::var("OFFCC_TEST_SEEDS") else { return seeds_of_tier() };
    let number = |text: &str| text.parse::<u64>().expect("a seed");
    let ranges = list.split(',').map(|item| match item.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(item)..number(item) + 1,
    });
    ranges.flatten().collect()
}

/// The quick tier's seeds are spaced so that commands are compared for half of them.
fn seeds_of_tier() -> Vec<u64> {
    match Tier::current() {
        Tier::Quick => (0..).step_by(COMMANDS_EVERY as usize / 2).take(QUICK_TIER_LINES).collect(),
        Tier::Long => (0..).take(LONG_TIER_LINES).collect(),
    }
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

    // A few chosen seeds cannot show every kind of outcome.
    if seeds.len() >= QUICK_TIER_LINES {
        assert_seen(&counts, &[compare::SAME, compare::BOTH_REFUSE]);
        let (refused, same) = (counts[compare::BOTH_REFUSE], counts[compare::SAME]);
        assert!(refused < same / 2, "too many lines are refused");
    }
    if seeds.len() >= LONG_TIER_LINES {
        assert_seen(&counts, &known::REASONS);
    }
}

fn assert_seen(counts: &BTreeMap<&str, usize>, outcomes: &[&str]) {
    for name in outcomes {
        assert!(counts.contains_key(name), "no command line showed: {name}");
    }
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
