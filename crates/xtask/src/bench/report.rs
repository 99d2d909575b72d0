//! Collects a benchmark's tables, and checks its figures against their targets.

use std::fmt::Write;

use super::chart::Chart;
use super::timing::Timing;
use crate::table::Table;

/// The input sizes at which growth is measured. The first gives the fixed cost.
pub(super) const SIZES: [usize; 3] = [1, 100, 1000];

/// Linear growth gives 1 and quadratic growth 10; the margin is for noise.
const LINEAR: Target = Target::AtMost(1.5);

#[derive(Clone, Copy)]
pub(super) enum Target {
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Default)]
pub(super) struct Report {
    times: Option<Table>,
    targets: Option<Table>,
    pub(super) chart: Chart,
    checked: usize,
    missed: Vec<String>,
}

impl Report {
    /// Adds a row for each command. offcc must be the first.
    pub(super) fn times(&mut self, case: &str, commands: &[impl AsRef<Timing>]) {
        let header = ["Case", "Command", "Time: median (range)", "CPU", "Runs", "offcc's speed"];
        let table = self.times.get_or_insert_with(|| Table::new(&header));
        for (index, timed) in commands.iter().map(AsRef::as_ref).enumerate() {
            let speed = format!("{:.2}x", speed(commands[0].as_ref(), timed));
            let cpu = (timed.cpu.count() > 0).then(|| timed.cpu.show_median());
            table.row(&[
                if index == 0 { case } else { "" },
                &timed.name,
                &timed.wall.show(),
                &cpu.unwrap_or_default(),
                &timed.wall.count().to_string(),
                if index == 0 { "" } else { &speed },
            ]);
        }
    }

    /// Like [`Self::times`], with the target that offcc is `factor` times as fast as the second
    /// command.
    pub(super) fn speed(&mut self, case: &str, commands: &[impl AsRef<Timing>], factor: f64) {
        self.times(case, commands);
        self.check_speed(case, commands[0].as_ref(), commands[1].as_ref(), factor);
    }

    pub(super) fn check_speed(&mut self, case: &str, offcc: &Timing, peer: &Timing, factor: f64) {
        let what = format!("{case}: speed over {}", peer.name);
        self.check_target(&what, speed(offcc, peer), Target::AtLeast(factor), "x");
    }

    /// Checks the target that `costs`, one for each of [`SIZES`], grow linearly.
    pub(super) fn linear(&mut self, what: &str, costs: &[f64]) {
        self.check_target(
            &format!("{what}, at 1,000 over that at 100"),
            growth(costs),
            LINEAR,
            "x",
        );
    }

    pub(super) fn check_target(&mut self, what: &str, value: f64, target: Target, unit: &str) {
        let (met, wanted) = match target {
            Target::AtLeast(limit) => (value >= limit, format!("at least {limit}{unit}")),
            Target::AtMost(limit) => (value <= limit, format!("at most {limit}{unit}")),
        };
        let measured =
            if value.is_nan() { "lost in the noise".into() } else { format!("{value:.2}{unit}") };
        let header = ["Figure", "Measured", "Target", "Verdict"];
        let table = self.targets.get_or_insert_with(|| Table::new(&header));
        table.row(&[what, &measured, &wanted, if met { "met" } else { "**missed**" }]);
        self.checked += 1;
        if !met {
            self.missed.push(format!("{what}: {measured}, wanted {wanted}"));
        }
    }

    /// Prints the tables collected since the last call.
    pub(super) fn flush(&mut self) {
        for table in [self.times.take(), self.targets.take()].into_iter().flatten() {
            println!("{table}");
        }
    }

    pub(super) fn summary(&self) -> String {
        let mut text =
            format!("{} of {} targets met.", self.checked - self.missed.len(), self.checked);
        for missed in &self.missed {
            write!(text, "\n- Missed: {missed}").expect("writing to a string");
        }
        text
    }
}

fn speed(offcc: &Timing, peer: &Timing) -> f64 {
    peer.wall.median() / offcc.wall.median()
}

/// The cost per added item at the largest size, divided by that at the middle size. The fixed cost
/// is subtracted first, since it would hide a steep curve.
fn growth(costs: &[f64]) -> f64 {
    let per_item = |index: usize| (costs[index] - costs[0]) / (SIZES[index] - SIZES[0]) as f64;
    // If noise outweighs the added items, return NaN, which meets no target.
    if per_item(1) > 0.0 && per_item(2) > 0.0 { per_item(2) / per_item(1) } else { f64::NAN }
}

#[test]
fn only_linear_growth_meets_the_target_whatever_the_fixed_cost() {
    let mut report = Report::default();
    report.linear("linear", &SIZES.map(|n| 1e6 + n as f64));
    report.linear("quadratic", &SIZES.map(|n| 1e6 + (n * n) as f64));
    report.linear("noise", &[2.0, 1.0, 3.0]);
    let summary = report.summary();
    assert!(summary.starts_with("1 of 3 targets met.\n- Missed: quadratic"), "{summary}");
}
