//! Turns steps into jobs, by combining each step's files with its command from `clang -###`.

mod compile;
mod cuid;
mod depfiles;
mod embed;
mod files;
mod host_pch;
mod link;
mod matcher;
mod tools;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use offcc_job::{
    Arg, Artifact, ArtifactId, Command, Job, Plan, PreambleScope, Role, Subject, Target,
};
use offcc_options::FileType;
use offcc_toolchain::{Tool, ToolCommand, jobs};

use crate::offloading::OffloadDriver;
use crate::steps::{File, Name, Step};
use crate::{Offloading, Steps, Unplanned};
use depfiles::Depfiles;
use matcher::CommandMatcher;

/// When host passes run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostOrder {
    /// After the device code that they embed, as with Clang.
    Plain,
    /// At once, against a placeholder that the device code replaces afterwards.
    HostBesideDevice,
    /// For `OFFCC_VERIFY`: both ways, and their outputs must be equal.
    Verified,
}

/// Facts about this run that the planner cannot look up itself.
#[derive(Debug)]
pub struct PlanningContext {
    pub offcc: PathBuf,
    pub clang: PathBuf,
    pub working_dir: PathBuf,
    /// Every spelling of the checkout's root. Unit IDs omit it, so they are equal across checkouts.
    pub base_spellings: Vec<PathBuf>,
    /// The absolute folders that prefix maps rename, each with its new name. None is below the root.
    pub prefix_maps: Vec<(PathBuf, std::ffi::OsString)>,
    /// The size of each input, as a hint to its compile time.
    pub input_sizes: Vec<u64>,
    pub preambles: PreambleScope,
    /// From `OFFCC_PTXAS_THREADS`.
    pub ptxas_threads: u16,
    pub is_folder: fn(&std::path::Path) -> bool,
}

/// Whether the command's plain C and C++ sources need a `clang -###` query of their own, because
/// Clang would give them the flags of its CUDA or HIP sources.
pub fn needs_host_commands(offloading: &Offloading<'_>) -> bool {
    let invocation = offloading.invocation;
    let spreads_kind = offloading.driver == OffloadDriver::New || invocation.offload_link;
    spreads_kind && (0..invocation.inputs.len()).any(|source| is_plain_source(offloading, source))
}

fn is_plain_source(offloading: &Offloading<'_>, source: usize) -> bool {
    let file_type = offloading.invocation.inputs[source].file_type;
    file_type != FileType::Object && offloading.kind.is_some_and(|kind| !kind.covers(file_type))
}

/// Fails if the `commands` from `clang -###` do not match `steps`, as may happen with an unknown
/// release or a configuration file. Clang then runs the whole command itself.
pub fn plan_jobs(
    steps: &Steps<'_>,
    commands: &[ToolCommand],
    host_commands: Option<&[ToolCommand]>,
    context: &PlanningContext,
    order: HostOrder,
) -> Result<Plan, Unplanned> {
    let rewritten =
        host_pch::include_as_text(steps.actions.offloading.invocation, commands, context);
    let commands = rewritten.as_deref().unwrap_or(commands);
    let mut matcher = CommandMatcher::new(commands);
    let mut host_matcher = host_commands.map(CommandMatcher::new);
    let mut planner = Planner::new(steps, context, order);
    for (position, step) in steps.all.iter().enumerate() {
        let mut command = matcher.take(steps, step)?;
        let is_plain = is_plain_source(planner.offloading, steps.action_of(step).source);
        if let Some(host_matcher) = &mut host_matcher
            && is_plain
            && step.tool == Tool::Compiler
            && !step.bound.is_device()
        {
            command = host_matcher.take(steps, step)?;
        }
        planner.add(position, command)?;
    }
    matcher.finish()?;
    planner.merge_depfiles();
    // A side file could contain the placeholder, or be appended to twice if offcc has to fall back
    // to the plain order.
    let has_side_files = |job: &Job| job.subject.is_pass() && job.policy.may_write_side_files;
    if order != HostOrder::Plain && planner.plan.jobs().iter().any(has_side_files) {
        return plan_jobs(steps, commands, host_commands, context, HostOrder::Plain);
    }
    Ok(planner.plan)
}

struct Planner<'a> {
    steps: &'a Steps<'a>,
    offloading: &'a Offloading<'a>,
    context: &'a PlanningContext,
    order: HostOrder,
    plan: Plan,
    artifacts: HashMap<File, ArtifactId>,
    /// For each saved temporary's name, the last file to be given it.
    saved: HashMap<&'a Path, File>,
    depfiles: Depfiles,
    /// The sources whose host and device code reach the link as one bundle.
    bundled_sources: HashSet<usize>,
    /// How many temporaries have asked for each name.
    temporary_names: HashMap<String, usize>,
}

impl<'a> Planner<'a> {
    fn new(steps: &'a Steps<'a>, context: &'a PlanningContext, order: HostOrder) -> Self {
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
        let (plan, artifacts, depfiles, temporary_names) = Default::default();
        let bundled_sources = link::device_code_by_source(steps).into_keys().collect();
        Self {
            steps,
            offloading,
            context,
            order,
            plan,
            artifacts,
            saved,
            depfiles,
            bundled_sources,
            temporary_names,
        }
    }

    fn add(&mut self, position: usize, command: &ToolCommand) -> Result<(), Unplanned> {
        let step = &self.steps.all[position];
        let lists_dependencies = self.steps.action_of(step).output == FileType::Dependencies;
        match step.tool {
            Tool::Compiler => self.add_compile(position, command),
            // The passes' depfiles are merged, not bundled.
            Tool::Bundler if lists_dependencies => {}
            // `offcc link-wrapper` does HIP's device link.
            _ if self.steps.actions.before_host_link.contains(&step.action) => {}
            Tool::HostLinker | Tool::LinkWrapper if !step.bound.is_device() => {
                self.add_host_link(position, command)?;
            }
            Tool::Fatbinary => self.add_fatbinary(position, command)?,
            _ => {
                let inputs = step.inputs.iter().map(|&file| self.read(file)).collect();
                self.add_tool(position, command, inputs)?;
            }
        }
        Ok(())
    }

    /// A packaging job that one of offcc's subcommands does.
    fn own_job(
        &self,
        subject: Subject,
        subcommand: &str,
        args: impl IntoIterator<Item = Arg>,
    ) -> Job {
        jobs::own_tool(subject, self.own_command(subcommand, args))
    }

    fn own_command(&self, subcommand: &str, args: impl IntoIterator<Item = Arg>) -> Command {
        let args = [Arg::text(subcommand)].into_iter().chain(args);
        Command::new(&self.context.offcc, args.collect())
    }

    fn add_job(&mut self, step: &Step, mut job: Job) {
        let inputs = &self.offloading.invocation.inputs;
        let is_stdin =
            |file: &File| matches!(*file, File::Input(source) if inputs[source].is_stdin());
        if step.inputs.iter().any(is_stdin) {
            job.command.stdin = Some(self.plan.add_artifact(Artifact::Stdin));
        }
        self.plan.add_job(job);
    }

    /// The subject of a job that does `step` or a part of it.
    fn subject(&self, role: Role, name: &str, step: &Step) -> Subject {
        let source = &self.offloading.invocation.inputs[self.steps.action_of(step).source].name;
        let arch = step.bound.target.arch.as_deref().filter(|arch| !arch.is_empty());
        let always_names_target = matches!(step.tool, Tool::Compiler | Tool::Ptxas);
        let target = match arch {
            _ if !step.bound.is_device() => always_names_target.then_some(Target::Host),
            Some(arch) => Some(Target::Device(arch.into())),
            None => always_names_target.then(|| Target::Device(step.bound.target.triple.clone())),
        };
        Subject { target, ..Subject::new(role, name).of(source.display()) }
    }
}
