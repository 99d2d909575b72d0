//! Collects a benchmark's tables, and judges its figures against their targets.

use std::fmt::Write;

use super::chart::Chart;
use super::race::Timing;
use crate::table::Table;

/// The sizes that show growth. The first gives the fixed cost.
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
    judged: usize,
    missed: Vec<String>,
}

impl Report {
    /// Adds the times of a race. offcc is the first contender.
    pub(super) fn times(&mut self, case: &str, contenders: &[impl AsRef<Timing>]) {
        let header = ["Case", "Command", "Time: median (range)", "CPU", "Runs", "offcc's speed"];
        let table = self.times.get_or_insert_with(|| Table::new(&header));
        for (index, contender) in contenders.iter().map(AsRef::as_ref).enumerate() {
            let speed = format!("{:.2}x", speed(contenders[0].as_ref(), contender));
            let cpu = (contender.cpu.count() > 0).then(|| contender.cpu.show_median());
            table.row(&[
                if index == 0 { case } else { "" },
                &contender.name,
                &contender.wall.show(),
                &cpu.unwrap_or_default(),
                &contender.wall.count().to_string(),
                if index == 0 { "" } else { &speed },
            ]);
        }
    }

    /// As [`Self::times`], and wants offcc to be `factor` times as fast as the second contender.
    pub(super) fn speed(&mut self, case: &str, contenders: &[impl AsRef<Timing>], factor: f64) {
        self.times(case, contenders);
        self.judge_speed(case, contenders[0].as_ref(), contenders[1].as_ref(), factor);
    }

    pub(super) fn judge_speed(&mut self, case: &str, offcc: &Timing, peer: &Timing, factor: f64) {
        let what = format!("{case}: speed over {}", peer.name);
        self.judge(&what, speed(offcc, peer), Target::AtLeast(factor), "x");
    }

    /// Wants `costs`, one for each of [`SIZES`], to grow linearly.
    pub(super) fn linear(&mut self, what: &str, costs: &[f64]) {
        self.judge(&format!("{what}, at 1,000 over that at 100"), growth(costs), LINEAR, "x");
    }

    pub(super) fn judge(&mut self, what: &str, value: f64, target: Target, unit: &str) {
        let (met, wanted) = match target {
            Target::AtLeast(limit) => (value >= limit, format!("at least {limit}{unit}")),
            Target::AtMost(limit) => (value <= limit, format!("at most {limit}{unit}")),
        };
        let measured =
            if value.is_nan() { "lost in the noise".into() } else { format!("{value:.2}{unit}") };
        let header = ["Figure", "Measured", "Target", "Verdict"];
        let table = self.targets.get_or_insert_with(|| Table::new(&header));
        table.row(&[what, &measured, &wanted, if met { "met" } else { "**missed**" }]);
        self.judged += 1;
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
            format!("{} of {} targets met.", self.judged - self.missed.len(), self.judged);
        for missed in &self.missed {
            write!(text, "\n- Missed: {missed}").expect("writing to a string");
        }
        text
    }
}

fn speed(offcc: &Timing, peer: &Timing) -> f64 {
    peer.wall.median() / offcc.wall.median()
}

/// The cost per added item at the largest size over that at the middle one. Taking off the fixed
/// cost keeps it from hiding a steep curve.
fn growth(costs: &[f64]) -> f64 {
    let per_item = |index: usize| (costs[index] - costs[0]) / (SIZES[index] - SIZES[0]) as f64;
    // Where noise outweighs the added items, there is no figure, and no target is met.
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
