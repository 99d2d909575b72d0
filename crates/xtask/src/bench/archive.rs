//! Links a program that uses every member of an archive of 1, 100 and 1,000 members.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::BenchOptions;
use super::report::{Report, SIZES};
use super::timing::{TimedCommand, time_interleaved};
use crate::harness::Harness;
use crate::language::{Language, OPENMP_ON_CPU, cuda_runtime};
use crate::process::Run;

/// Compiling a thousand members would take minutes. They are copies of one object instead, with
/// this name replaced by another of the same length, in the host and the device code alike.
const TEMPLATE: &str = "member_XXXX";

const CUDA_MEMBER: &str = "
    __global__ void member_XXXX_kernel(int *total) { *total += 1; }
    void member_XXXX(int *total) { member_XXXX_kernel<<<1, 1>>>(total); }";

const OPENMP_MEMBER: &str = "
    void member_XXXX(int *total) {
    #pragma omp target map(total[0 : 1])
      *total += 1;
    }";

pub(super) fn run(harness: &Harness, options: &BenchOptions, report: &mut Report) -> Result<()> {
    for language in [Language::Cuda, Language::OpenMp] {
        let project = Project { harness, language };
        let member = if language == Language::Cuda { CUDA_MEMBER } else { OPENMP_MEMBER };
        let member = fs::read(project.compile(member)?)?;
        let mut seconds = Vec::new();
        for size in SIZES {
            let case = format!("{}, members: {size}", language.name());
            let inputs = [project.compile(&main(language, size))?, project.archive(&member, size)?];
            let mut commands = vec![project.link("offcc", harness.offcc_clang(), &inputs)?];
            let mut clang = project.link("Clang", harness.clang(), &inputs)?;
            // Clang 22's CUDA link breaks once its list of inputs needs a response file.
            match clang.run_untimed() {
                Ok(()) => commands.push(clang),
                Err(error) => {
                    let message = error.to_string();
                    let cause = message.lines().nth(1).unwrap_or(&message);
                    println!("{case}: Clang fails with `{cause}`.\n");
                }
            }
            time_interleaved(&case, &mut commands, options.runs)?;
            project.check(&commands[0], size).context(case.clone())?;
            report.times(&case, &commands);
            seconds.push(commands[0].timing.wall.median());
        }
        report.linear(&format!("{}: link time per member", language.name()), &seconds);
    }
    Ok(())
}

fn member_name(index: usize) -> String {
    format!("member_{index:04}")
}

/// The program has device code of its own, because Clang otherwise ignores the archive's.
fn main(language: Language, size: usize) -> String {
    let own = if language == Language::Cuda { CUDA_MEMBER } else { OPENMP_MEMBER };
    let each =
        |line: fn(String) -> String| (0..size).map(member_name).map(line).collect::<String>();
    format!(
        "{}\n{}int main() {{\nint total = 0;\nown(&total);\n{}return total != {};\n}}\n",
        own.replace(TEMPLATE, "own"),
        each(|name| format!("void {name}(int *);\n")),
        each(|name| format!("{name}(&total);\n")),
        size + 1,
    )
}

struct Project<'a> {
    harness: &'a Harness,
    language: Language,
}

impl Project<'_> {
    fn flags(&self) -> Vec<String> {
        match self.language {
            Language::Cuda => [self.language.flags(&["sm_80"]), vec!["-fgpu-rdc".into()]].concat(),
            _ => OPENMP_ON_CPU.map(String::from).into(),
        }
    }

    fn compile(&self, text: &str) -> Result<PathBuf> {
        let name = if self.language == Language::Cuda { "source.cu" } else { "source.cpp" };
        let source = self.harness.folder()?.join(name);
        let object = source.with_extension("o");
        fs::write(&source, text)?;
        self.harness
            .clang()
            .args(self.flags())
            .arg("-c")
            .arg(source)
            .arg("-o")
            .arg(&object)
            .read()?;
        Ok(object)
    }

    fn archive(&self, member: &[u8], size: usize) -> Result<PathBuf> {
        let folder = self.harness.folder()?;
        let mut ar = self.harness.command("ar");
        ar.current_dir(&folder).args(["rcs", "libmembers.a"]);
        let places: Vec<_> = memchr::memmem::find_iter(member, TEMPLATE).collect();
        for name in (0..size).map(member_name) {
            let mut copy = member.to_vec();
            for &place in &places {
                copy[place..][..TEMPLATE.len()].copy_from_slice(name.as_bytes());
            }
            fs::write(folder.join(format!("{name}.o")), copy)?;
            ar.arg(format!("{name}.o"));
        }
        ar.run()?;
        Ok(folder.join("libmembers.a"))
    }

    fn link(&self, name: &str, mut driver: Command, inputs: &[PathBuf]) -> Result<TimedCommand> {
        driver.args(self.flags()).args(inputs).args(["--offload-link", "-o", "program"]);
        if self.language == Language::Cuda {
            driver.args(cuda_runtime());
        }
        TimedCommand::new(self.harness, name, driver)
    }

    /// Runs the OpenMP program, and looks for every kernel in the CUDA one.
    fn check(&self, timed: &TimedCommand, size: usize) -> Result<()> {
        let program = timed.output("program");
        if self.language == Language::OpenMp {
            return self.harness.command(program).env("OMP_TARGET_OFFLOAD", "mandatory").run();
        }
        let symbols = self.harness.cuda("cuobjdump").arg("-symbols").arg(program).read()?;
        for name in (0..size).map(member_name) {
            ensure!(symbols.contains(&format!("{name}_kernel")), "{name}'s kernel is missing");
        }
        Ok(())
    }
}
