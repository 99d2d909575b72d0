//! Which benchmarks the user asked for, and how thoroughly.

use anyhow::{Result, ensure};

/// The values of `--without`.
const OPTIONAL: [&str; 9] =
    ["ccache", "sccache", "nvcc", "cuda", "hip", "openmp", "thrust", "templates", "debug"];

pub(crate) struct BenchOptions {
    /// If it is empty, every benchmark runs.
    pub(crate) names: Vec<String>,
    /// The least number of runs to measure.
    pub(crate) runs: usize,
    pub(crate) files: Option<usize>,
    pub(crate) chart: bool,
    without: Vec<String>,
}

impl Default for BenchOptions {
    fn default() -> Self {
        Self { names: Vec::new(), runs: 3, files: None, chart: false, without: Vec::new() }
    }
}

impl BenchOptions {
    pub(crate) fn leave_out(&mut self, list: &str) -> Result<()> {
        for part in list.split(',') {
            ensure!(
                OPTIONAL.contains(&part),
                "--without takes {}, not '{part}'",
                OPTIONAL.join(",")
            );
            self.without.push(part.into());
        }
        Ok(())
    }

    pub(super) fn is_selected(&self, name: &str) -> bool {
        self.names.is_empty() || self.names.iter().any(|chosen| chosen == name)
    }

    pub(super) fn includes(&self, part: &str) -> bool {
        !self.without.iter().any(|left_out| left_out.eq_ignore_ascii_case(part))
    }
}
