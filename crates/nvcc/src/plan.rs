//! Makes a job of each of nvcc's steps, and adds those that let steps start sooner.

mod files;
mod host;
mod job;
mod module_id;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use bstr::ByteSlice;
use offcc_job::{
    Access, Arg, Artifact, ArtifactId, Command, Job, Plan, Role, Subject, ptxas_threads_flag,
};

use crate::helper::{self, Helper, Mismatch};
use crate::steps::{REGISTRATIONS, Step, Steps, Tool, as_path, temporary_name};
use crate::{Invocation, Listing, Unplanned, policy};

/// The module ID that a source had when it was last built, if that is known.
type LastModuleId<'a> = dyn Fn(&[u8]) -> Option<Vec<u8>> + 'a;

pub struct PlanningContext<'a> {
    pub offcc: PathBuf,
    pub ptxas_threads: u16,
    /// Whether to compare each object that is compiled beside the devices with the plain one.
    pub verifies: bool,
    pub last_module_id: &'a LastModuleId<'a>,
}

/// Where jobs start sooner than nvcc's steps, on a guess that a later job checks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Order {
    pub guesses_module_ids: bool,
    pub host_beside_devices: bool,
    /// The jobs are nvcc's steps and no others.
    pub is_plain: bool,
}

impl Order {
    pub const PLAIN: Self =
        Self { guesses_module_ids: false, host_beside_devices: false, is_plain: true };
}

/// What to do if a check fails.
#[derive(Clone, Debug)]
pub enum Fallback {
    Replan(Order),
    HandOver(Unplanned),
}

pub struct Planned {
    pub plan: Plan,
    /// By the position of the job that makes the check.
    fallbacks: HashMap<usize, Fallback>,
    /// The positions of the jobs that print a module ID, each with its source.
    pub module_id_jobs: HashMap<usize, Vec<u8>>,
}

impl Planned {
    /// What to do now that the job at `position` has failed. `None` if the build has failed.
    pub fn fallback(&self, position: usize, exit_code: u8) -> Option<Fallback> {
        // A helper may also fail for other reasons, such as a full disk.
        let is_helper = self.plan.jobs()[position].command.args[0] == Arg::text(helper::SUBCOMMAND);
        let is_mismatch = !is_helper || exit_code == Mismatch::EXIT_CODE;
        self.fallbacks.get(&position).filter(|_| is_mismatch).cloned()
    }
}

/// Starts no process, and looks at no file but the programs on nvcc's `PATH`.
pub fn plan(
    invocation: &Invocation,
    listing: &Listing,
    context: &PlanningContext,
    mut order: Order,
) -> Result<Planned, Unplanned> {
    if invocation.keeps_files {
        // The user gets the very files that nvcc writes.
        order = Order::PLAIN;
    }
    let steps = Steps::of(listing)?;
    let is_kept_unasked = |path: &&[u8]| temporary_name(path).is_none() && !invocation.keeps_files;
    if let Some(path) =
        steps.all.iter().flat_map(|step| step.paths(Access::Read)).find(is_kept_unasked)
    {
        return Err(Unplanned::naming("an intermediate file that a wrapper of nvcc keeps", path));
    }
    let mut planner = Planner {
        invocation,
        listing,
        context,
        order,
        steps: &steps,
        plan: Plan::default(),
        fallbacks: HashMap::new(),
        files: HashMap::new(),
        module_id_jobs: HashMap::new(),
        checked_ids: HashMap::new(),
        registrations: Vec::new(),
        programs: HashMap::new(),
    };
    planner.plan.fails_in_order = true;
    steps.all.iter().try_for_each(|step| planner.add(step))?;
    Ok(Planned {
        plan: planner.plan,
        fallbacks: planner.fallbacks,
        module_id_jobs: planner.module_id_jobs,
    })
}

struct Planner<'a> {
    invocation: &'a Invocation,
    listing: &'a Listing,
    context: &'a PlanningContext<'a>,
    order: Order,
    steps: &'a Steps<'a>,
    plan: Plan,
    fallbacks: HashMap<usize, Fallback>,
    /// By their paths in the listing.
    files: HashMap<&'a [u8], ArtifactId>,
    module_id_jobs: HashMap<usize, Vec<u8>>,
    /// By source, a file that exists once its module ID has been checked.
    checked_ids: HashMap<&'a [u8], ArtifactId>,
    /// The lists of objects that each `nvlink` but the first writes.
    registrations: Vec<ArtifactId>,
    programs: HashMap<&'a [u8], Option<PathBuf>>,
}

impl<'a> Planner<'a> {
    fn add(&mut self, step: &'a Step<'a>) -> Result<(), Unplanned> {
        if step.tool == Tool::DependencyFilter {
            return self.add_depfile(step);
        }
        let mut job = self.job(step)?;
        match step.tool {
            Tool::Cudafe => {
                self.push(job);
                self.guess_module_id(step);
                return Ok(());
            }
            Tool::HostCompiler => return self.add_host_compile(step, job),
            Tool::Cicc => job.late_input = self.late_module_id(step),
            Tool::Ptxas => {
                let args = &mut job.command.args;
                args.extend(ptxas_threads_flag(args, self.context.ptxas_threads));
            }
            Tool::Fatbinary => {
                let checks = [self.checked_module_id(step), self.check_registrations()];
                job.command.implicit_inputs.extend(checks.into_iter().flatten());
            }
            _ => {}
        }
        self.push(job);
        Ok(())
    }

    fn add_depfile(&mut self, step: &'a Step<'a>) -> Result<(), Unplanned> {
        let dependencies = &self.invocation.dependencies;
        let source = as_path(step.source.unwrap_or_default());
        let target = dependencies.target(source)?;
        let output = step.depfile.map(|path| Artifact::Output(as_path(path).into()));
        let output = self.plan.add_artifact(output.unwrap_or(Artifact::Stdout));
        let switch = |is_on: bool| Arg::text(if is_on { "yes" } else { "no" });
        let mut args = vec![
            Arg::Writes(output),
            Arg::text(OsStr::from_bytes(&target)),
            Arg::text(source),
            switch(!dependencies.omits_system_headers),
            switch(dependencies.has_phony_targets),
        ];
        args.extend(step.implicit_inputs.iter().map(|path| Arg::Reads(self.files[path])));
        let job = self.helper_job(Helper::Depfile, "the depfile", step, args);
        let reason = Unplanned::new("a depfile of text that imitates line markers");
        self.push_check(job, Fallback::HandOver(reason));
        Ok(())
    }

    /// Each `nvlink` adds to one list of objects. In parallel each writes its own, so they must agree.
    fn check_registrations(&mut self) -> Option<ArtifactId> {
        self.registrations.first()?;
        let nvlink = self.steps.all.iter().find(|step| step.tool == Tool::Nvlink)?;
        let first = self.files[nvlink.value(REGISTRATIONS)?];
        let checked = self.plan.add_temporary("registrations");
        let mut args = vec![Arg::Writes(checked), Arg::Reads(first)];
        args.extend(self.registrations.drain(..).map(Arg::Reads));
        let job = self.helper_job(Helper::Compare, "comparing the device links", nvlink, args);
        let reason = Unplanned::new("a device link of other objects for each architecture");
        self.push_check(job, Fallback::HandOver(reason));
        Some(checked)
    }

    fn helper_job(&self, helper: Helper, name: &str, step: &Step, mut args: Vec<Arg>) -> Job {
        args.splice(..0, [helper::SUBCOMMAND, helper.name()].map(Arg::text));
        let source = step.source.map(|source| source.to_str_lossy().into());
        let subject = Subject { source, ..Subject::new(Role::Packaging, name) };
        let job = Job::new(subject, Command::new(&self.context.offcc, args));
        Job { policy: policy::of_helper(), ..job }
    }

    fn push_check(&mut self, job: Job, fallback: Fallback) {
        self.fallbacks.insert(self.plan.jobs().len(), fallback);
        self.push(job);
    }

    fn push(&mut self, mut job: Job) {
        if let Some(cache) = &mut job.policy.cache {
            let args = job.command.args.iter().enumerate();
            cache.unkeyed_args =
                args.filter(|(_, it)| it.has_mention()).map(|(at, _)| at).collect();
        }
        self.plan.add_job(job);
    }
}
