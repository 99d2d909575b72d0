//! Links template-heavy relocatable device code for two and for four architectures.

use std::path::PathBuf;
use std::process::Command;
use std::thread;

use anyhow::{Context, Result};

use super::BenchOptions;
use super::race::{Contender, race};
use super::report::Report;
use crate::lab::{Lab, cores};
use crate::language::{Language, cuda_runtime};
use crate::process::Run;
use crate::workspace::example;

/// Without LTO, CUDA's device code is finished before the link, which leaves `nvlink` little to do.
const CASES: [(&str, Language, &[&str]); 3] = [
    ("CUDA", Language::Cuda, &[]),
    ("CUDA with -foffload-lto", Language::Cuda, &["-foffload-lto"]),
    ("HIP", Language::Hip, &[]),
];

pub(super) fn run(lab: &Lab, settings: &BenchOptions, report: &mut Report) -> Result<()> {
    for (name, language, extra) in CASES {
        for archs in [language.archs(2), language.archs(4)] {
            let case = format!("{name}, {} architectures", archs.len());
            let mut flags = language.flags(archs);
            flags.extend(["-fgpu-rdc"].iter().chain(extra).map(|&flag| flag.into()));
            let mut contenders = Link { lab, language, flags }.contenders()?;
            race(&case, &mut contenders, settings.runs)?;
            for contender in &contenders {
                let found = language.device_code(lab, &contender.output("program"), archs);
                found.with_context(|| format!("{case}, linked by {}", contender.timing.name))?;
            }
            report.speed(&case, &contenders, 1.7);
        }
    }
    Ok(())
}

struct Link<'a> {
    lab: &'a Lab,
    language: Language,
    flags: Vec<String>,
}

impl Link<'_> {
    fn contenders(&self) -> Result<Vec<Contender>> {
        // `--offload-jobs` needs the package scheme, which is Clang 22's default for CUDA only.
        let scheme: &[&str] =
            if self.language == Language::Hip { &["--offload-new-driver"] } else { &[] };
        let (default, packaged) = thread::scope(|scope| {
            let packaged = (!scheme.is_empty()).then(|| scope.spawn(|| self.compile(scheme)));
            (self.compile(&[]), packaged.map(|thread| thread.join().expect("no panic")))
        });
        let default = default?;
        let packaged = packaged.transpose()?.unwrap_or_else(|| default.clone());

        let jobs = format!("--offload-jobs={}", cores());
        let parallel = [scheme, &[&jobs]].concat();
        let mut parallel_clang = self.lab.clang();
        parallel_clang.args(&parallel);
        Ok(vec![
            self.link("offcc", self.lab.offcc_clang(), default.clone())?,
            self.link("Clang", self.lab.clang(), default)?,
            self.link(&format!("Clang {}", parallel.join(" ")), parallel_clang, packaged)?,
        ])
    }

    fn compile(&self, scheme: &[&str]) -> Result<PathBuf> {
        let object = self.lab.folder()?.join("matmul.o");
        let kind = if self.language == Language::Hip { "-xhip" } else { "-xcuda" };
        let mut clang = self.lab.clang();
        clang.args(&self.flags).args(scheme).args(["-c", kind]).arg(example("matmul.cu"));
        clang.arg("-o").arg(&object).read()?;
        Ok(object)
    }

    fn link(&self, name: &str, mut driver: Command, object: PathBuf) -> Result<Contender> {
        driver.args(&self.flags).arg(object).args(["-o", "program"]);
        match self.language {
            Language::Hip => driver.arg("--hip-link"),
            _ => driver.arg("--offload-link").args(cuda_runtime()),
        };
        Contender::new(self.lab, name, driver)
    }
}
