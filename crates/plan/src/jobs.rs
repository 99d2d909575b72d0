//! Turns steps into jobs, by giving each its tool's settings and its files.

mod compile;
mod cuid;
mod depfiles;
mod link;
mod supply;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use offcc_job::{Arg, Artifact, ArtifactId, Job, Plan};
use offcc_options::FileType;
use offcc_toolchain::{Settings, Tool, Word};

use crate::actions::Operation;
use crate::offloading::Scheme;
use crate::steps::{File, Name, Step};
use crate::{Offloading, Steps, Unplanned};
use depfiles::Depfiles;
use supply::Supply;

/// When host passes run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// After the device code that they embed, as with Clang.
    Plain,
    /// At once, against a placeholder that the device code replaces afterwards.
    HostBesideDevice,
}

/// Facts about this run that the planner cannot look up itself.
#[derive(Debug)]
pub struct Site {
    pub offcc: PathBuf,
    pub clang: PathBuf,
    pub working_dir: PathBuf,
    /// Paths below it give the same unit IDs wherever it is.
    pub base_dir: Option<PathBuf>,
    /// The size of each input, as a hint to its compile time.
    pub input_sizes: Vec<u64>,
}

/// Whether Clang gives the command's plain sources the settings of its CUDA or HIP sources, so
/// that theirs must be asked for separately.
pub fn needs_host_settings(offloading: &Offloading<'_>) -> bool {
    let invocation = offloading.invocation;
    let spreads_kind = offloading.scheme == Scheme::Package || invocation.offload_link;
    spreads_kind && (0..invocation.inputs.len()).any(|source| is_plain_source(offloading, source))
}

fn is_plain_source(offloading: &Offloading<'_>, source: usize) -> bool {
    let file_type = offloading.invocation.inputs[source].file_type;
    file_type != FileType::Object && offloading.kind.is_some_and(|kind| !kind.covers(file_type))
}

/// Fails where Clang's settings are not those of these steps: it then plans in a way that offcc
/// does not know, because of its release or a configuration file.
pub fn plan_jobs(
    steps: &Steps<'_>,
    settings: &[Settings],
    host_settings: Option<&[Settings]>,
    site: &Site,
    order: Order,
) -> Result<Plan, Unplanned> {
    let mut supply = Supply::new(settings);
    let mut host_supply = host_settings.map(Supply::new);
    let mut planner = Planner::new(steps, site, order);
    for (position, step) in steps.all.iter().enumerate() {
        let mut settings = supply.take(steps, step)?;
        let is_plain = is_plain_source(planner.offloading, steps.action_of(step).source);
        if let Some(host_supply) = &mut host_supply
            && is_plain
            && step.tool == Tool::Compiler
            && !step.place.is_device()
        {
            settings = host_supply.take(steps, step)?;
        }
        planner.add(position, settings)?;
    }
    supply.finish()?;
    planner.merge_depfiles();
    Ok(planner.plan)
}

struct Planner<'a> {
    steps: &'a Steps<'a>,
    offloading: &'a Offloading<'a>,
    site: &'a Site,
    order: Order,
    plan: Plan,
    artifacts: HashMap<File, ArtifactId>,
    /// For each saved temporary's name, the last file to be given it.
    saved: HashMap<&'a Path, File>,
    depfiles: Depfiles,
}

impl<'a> Planner<'a> {
    fn new(steps: &'a Steps<'a>, site: &'a Site, order: Order) -> Self {
        let offloading = steps.actions.offloading;
        let mut saved = HashMap::new();
        for (step, Step { outputs, .. }) in steps.all.iter().enumerate() {
            for (output, name) in outputs.iter().enumerate() {
                if let Name::Saved(path) = name {
                    saved.insert(path.as_path(), File::Made { step, output });
                }
            }
        }
        for input in &offloading.invocation.inputs {
            saved.remove(Path::new(&input.name));
        }
        let (plan, artifacts, depfiles) = Default::default();
        Self { steps, offloading, site, order, plan, artifacts, saved, depfiles }
    }

    fn add(&mut self, position: usize, settings: &Settings) -> Result<(), Unplanned> {
        let step = &self.steps.all[position];
        let lists_dependencies = self.steps.action_of(step).output == FileType::Dependencies;
        match step.tool {
            Tool::Compiler => self.add_compile(position, settings),
            // The passes' depfiles are merged, not bundled.
            Tool::Bundler if lists_dependencies => {}
            // `offcc link-wrapper` does their work.
            _ if self.steps.actions.before_host_link.contains(&step.action) => {}
            Tool::HostLinker | Tool::LinkWrapper if !step.place.is_device() => {
                self.add_host_link(position, settings)?;
            }
            Tool::Fatbinary => self.add_fatbinary(position, settings)?,
            _ => {
                let inputs = step.inputs.iter().map(|&file| self.read(file)).collect();
                self.add_tool(position, settings, inputs)?;
            }
        }
        Ok(())
    }

    fn add_tool(
        &mut self,
        position: usize,
        settings: &Settings,
        inputs: Vec<Arg>,
    ) -> Result<(), Unplanned> {
        let step = &self.steps.all[position];
        let outputs = (0..step.outputs.len()).map(|output| self.write(position, output)).collect();
        let args = self.fill(settings, inputs, outputs)?;
        let (name, cost) = tool_name_and_cost(step);
        let label = self.label(name, step);
        let job = match step.tool {
            Tool::Bundler => self.own_job(label, "bundler", args),
            Tool::Packager => {
                let old = self.offloading.dialect.old_offload_kinds;
                let version = old.then(|| Arg::text("--llvm-version=19"));
                self.own_job(label, "packager", args.into_iter().chain(version))
            }
            Tool::LinkWrapper => self.link_wrapper_job(label, args),
            _ => Job::new(label, &settings.program, args),
        };
        self.add_job(step, job.with_cost(cost));
        Ok(())
    }

    /// CUDA 13's `fatbinary` refuses the `--image` that Clang 19 gives it, so the images are ours.
    fn add_fatbinary(&mut self, position: usize, settings: &Settings) -> Result<(), Unplanned> {
        let mut images = Vec::new();
        for &file in &self.steps.all[position].inputs {
            let File::Made { step, .. } = file else { continue };
            let arch = self.steps.all[step].place.target.arch.as_deref().unwrap_or_default();
            let is_ptx = self.steps.file_type(file) == FileType::Assembly;
            if !is_ptx || self.includes_ptx(arch) {
                let (kind, number) =
                    (if is_ptx { "ptx" } else { "elf" }, arch.trim_start_matches("sm_"));
                let prefix = format!("--image3=kind={kind},sm={number},file=");
                images.push(Arg::prefixed(prefix, self.read(file)));
            }
        }
        self.add_tool(position, settings, images)
    }

    fn includes_ptx(&self, arch: &str) -> bool {
        let mut changes = self.offloading.invocation.ptx_changes.iter();
        let last = changes.rfind(|(name, _)| name == "all" || name == arch);
        last.map_or(self.offloading.scheme == Scheme::Bundle, |&(_, included)| included)
    }

    /// Puts our files into the holes in a tool's settings.
    fn fill(
        &mut self,
        settings: &Settings,
        inputs: Vec<Arg>,
        outputs: Vec<Arg>,
    ) -> Result<Vec<Arg>, Unplanned> {
        let (mut inputs, mut outputs) = (inputs.into_iter(), outputs.into_iter());
        let args = settings.words.iter().map(|word| match word {
            Word::Input(prefix, suffix) => {
                Some(Arg::Joined(vec![Arg::text(prefix), inputs.next()?, Arg::text(suffix)]))
            }
            Word::Output(prefix) => Some(Arg::prefixed(prefix, outputs.next()?)),
            setting => Some(self.setting(setting)),
        });
        let args: Option<Vec<_>> = args.collect();
        args.filter(|_| inputs.len() + outputs.len() == 0).ok_or_else(|| {
            Unplanned(format!(
                "the files that this Clang gives to '{}'",
                settings.program.display()
            ))
        })
    }

    fn setting(&mut self, word: &Word) -> Arg {
        match word {
            Word::SideOutput(prefix, path) => {
                let output = self.plan.add_artifact(Artifact::Output(path.clone()));
                Arg::prefixed(prefix, Arg::Writes(output))
            }
            Word::Text(text) => Arg::text(text),
            Word::Input(..) | Word::Output(_) => unreachable!("holes are filled by the caller"),
        }
    }

    fn own_job(&self, label: String, subcommand: &str, args: impl IntoIterator<Item = Arg>) -> Job {
        Job::new(label, &self.site.offcc, [Arg::text(subcommand)].into_iter().chain(args).collect())
    }

    fn add_job(&mut self, step: &Step, mut job: Job) {
        let inputs = &self.offloading.invocation.inputs;
        let is_stdin =
            |file: &File| matches!(*file, File::Input(source) if inputs[source].name == "-");
        if step.inputs.iter().any(is_stdin) {
            job.stdin = Some(self.plan.add_artifact(Artifact::Stdin));
        }
        self.plan.add_job(job);
    }

    fn read(&mut self, file: File) -> Arg {
        let File::Input(source) = file else { return Arg::Reads(self.artifacts[&file]) };
        let name = &self.offloading.invocation.inputs[source].name;
        if name == "-" {
            return Arg::text(name);
        }
        let add = || self.plan.add_artifact(Artifact::Input(name.into()));
        Arg::Reads(*self.artifacts.entry(file).or_insert_with(add))
    }

    fn write(&mut self, position: usize, output: usize) -> Arg {
        let (step, file) = (&self.steps.all[position], File::Made { step: position, output });
        // Linkers name what they save after their output.
        let saves_temps = self.offloading.invocation.save_temps.is_some();
        let in_place = saves_temps && matches!(step.tool, Tool::DeviceLinker | Tool::LinkWrapper);
        let id = match &step.outputs[output] {
            Name::Temporary { stem, suffix } => {
                self.plan.add_temporary(format!("{}.{suffix}", stem.display()))
            }
            // Sources with the same name would share these files, and the link would get one twice.
            Name::Saved(path) if self.saved.get(path.as_path()) != Some(&file) => {
                self.plan.add_temporary(path.file_name().unwrap_or_default())
            }
            Name::Saved(path) | Name::Final(path) if in_place && path != Path::new("-") => {
                self.plan.add_artifact(Artifact::OutputInPlace(path.clone()))
            }
            Name::Saved(path) | Name::Final(path) => self.add_output(path),
            Name::Nothing => unreachable!("only a compiler pass writes nothing"),
        };
        self.artifacts.insert(file, id);
        Arg::Writes(id)
    }

    fn add_output(&mut self, path: &Path) -> ArtifactId {
        let is_stdout = path == Path::new("-");
        self.plan.add_artifact(if is_stdout {
            Artifact::Stdout
        } else {
            Artifact::Output(path.into())
        })
    }

    /// As in `ptxas for sm_80 of a.cu`.
    fn label(&self, name: &str, step: &Step) -> String {
        let source = &self.offloading.invocation.inputs[self.steps.action_of(step).source].name;
        let target = &step.place.target;
        let arch = target.arch.as_deref().filter(|arch| !arch.is_empty());
        let is_pass = matches!(step.tool, Tool::Compiler | Tool::Ptxas);
        let side = match arch {
            _ if !step.place.is_device() => if is_pass { " for the host" } else { "" }.to_owned(),
            Some(arch) => format!(" for {arch}"),
            None if is_pass => format!(" for {}", target.triple),
            None => String::new(),
        };
        format!("{name}{side} of {}", source.display())
    }
}

fn tool_name_and_cost(step: &Step) -> (&'static str, u64) {
    match step.tool {
        Tool::Ptxas => ("ptxas", 300),
        Tool::Fatbinary => ("fatbinary", 5),
        Tool::DeviceLinker => ("the device link", 30),
        Tool::LinkWrapper => ("the device link", 300),
        Tool::Bundler if step.starts_with == Operation::Unbundle => ("unbundling", 1),
        Tool::Bundler => ("bundling", 1),
        Tool::Packager => ("packaging", 1),
        _ => ("the assembler", 30),
    }
}
