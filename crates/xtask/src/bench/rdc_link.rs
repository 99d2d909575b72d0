//! Links template-heavy relocatable device code for two and for four architectures.

use std::path::PathBuf;
use std::process::Command;
use std::thread;

use anyhow::{Context, Result};

use super::BenchOptions;
use super::report::Report;
use super::timing::{TimedCommand, time_interleaved};
use crate::harness::{Harness, cores};
use crate::language::{Language, cuda_runtime};
use crate::process::Run;
use crate::workspace::example;

/// Without LTO, CUDA's device code is finished before the link, which leaves `nvlink` little to do.
const CASES: [(&str, Language, &[&str]); 3] = [
    ("CUDA", Language::Cuda, &[]),
    ("CUDA with -foffload-lto", Language::Cuda, &["-foffload-lto"]),
    ("HIP", Language::Hip, &[]),
];

pub(super) fn run(harness: &Harness, options: &BenchOptions, report: &mut Report) -> Result<()> {
    for (name, language, extra) in CASES {
        for archs in [language.archs(2), language.archs(4)] {
            let case = format!("{name}, {} architectures", archs.len());
            let mut flags = language.flags(archs);
            flags.extend(["-fgpu-rdc"].iter().chain(extra).map(|&flag| flag.into()));
            let mut commands = Link { harness, language, flags }.timed_commands()?;
            time_interleaved(&case, &mut commands, options.runs)?;
            for timed in &commands {
                let found = language.device_code(harness, &timed.output("program"), archs);
                found.with_context(|| format!("{case}, linked by {}", timed.timing.name))?;
            }
            report.speed(&case, &commands, 1.7);
        }
    }
    Ok(())
}

struct Link<'a> {
    harness: &'a Harness,
    language: Language,
    flags: Vec<String>,
}

impl Link<'_> {
    fn timed_commands(&self) -> Result<Vec<TimedCommand>> {
        // `--offload-jobs` needs `--offload-new-driver`, which is Clang 22's default for CUDA only.
        let new_driver: &[&str] =
            if self.language == Language::Hip { &["--offload-new-driver"] } else { &[] };
        let (default, for_new_driver) = thread::scope(|scope| {
            let for_new_driver =
                (!new_driver.is_empty()).then(|| scope.spawn(|| self.compile(new_driver)));
            (self.compile(&[]), for_new_driver.map(|thread| thread.join().expect("no panic")))
        });
        let default = default?;
        let for_new_driver = for_new_driver.transpose()?.unwrap_or_else(|| default.clone());

        let jobs = format!("--offload-jobs={}", cores());
        let parallel = [new_driver, &[&jobs]].concat();
        let mut parallel_clang = self.harness.clang();
        parallel_clang.args(&parallel);
        Ok(vec![
            self.link("offcc", self.harness.offcc_clang(), default.clone())?,
            self.link("Clang", self.harness.clang(), default)?,
            self.link(&format!("Clang {}", parallel.join(" ")), parallel_clang, for_new_driver)?,
        ])
    }

    fn compile(&self, new_driver: &[&str]) -> Result<PathBuf> {
        let object = self.harness.folder()?.join("matmul.o");
        let kind = if self.language == Language::Hip { "-xhip" } else { "-xcuda" };
        let mut clang = self.harness.clang();
        clang.args(&self.flags).args(new_driver).args(["-c", kind]).arg(example("matmul.cu"));
        clang.arg("-o").arg(&object).read()?;
        Ok(object)
    }

    fn link(&self, name: &str, mut driver: Command, object: PathBuf) -> Result<TimedCommand> {
        driver.args(&self.flags).arg(object).args(["-o", "program"]);
        match self.language {
            Language::Hip => driver.arg("--hip-link"),
            _ => driver.arg("--offload-link").args(cuda_runtime()),
        };
        TimedCommand::new(self.harness, name, driver)
    }
}
