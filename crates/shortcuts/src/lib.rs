//! The strategies for the jobs of Clang's front end.
//!
//! A compiler pass may start from a precompiled preamble, and may stop early if its back end has
//! seen the same code before. Passes, back ends, `ptxas` and device links may run on a cluster.
//!
//! A shortcut gives the outputs and diagnostics of the plain job, or the plain job runs.
//! `docs/shortcuts.md` and `docs/remote.md` have the rules.

mod background;
mod checkout;
mod choice;
mod compile;
mod cutoff;
mod ir;
mod pass;
pub mod pch;
mod preamble;
mod query;
mod remote_back_end;
mod remote_compiler;
mod remote_pass;
mod remote_tool;
mod workspace;

use offcc_cache::Cache;
use offcc_worker::{Context, LocalTool, ResolvedJob, Strategy};

pub use background::build_preamble;

use choice::Choice;
use compile::Compile;
use pass::Pass;
use query::Query;
use remote_tool::RemoteTool;
use workspace::Workspace;

/// The strategy that the job names, unless that is one of nvcc's.
pub fn choose_strategy<'a>(context: &mut Context<'a, '_>) -> Box<dyn Strategy + 'a> {
    use offcc_job::Strategy as Named;
    match &context.job.strategy {
        Named::Tool | Named::Nvcc(_) => Box::new(LocalTool),
        Named::Ptxas => Box::new(RemoteTool::Ptxas),
        Named::DeviceLink => Box::new(RemoteTool::DeviceLink),
        &Named::ClangQuery { names_config_file } => Box::new(Query { names_config_file }),
        Named::ClangPass { tags, preambles } => {
            let pass = Pass::of(context.job, tags);
            match pass.and_then(|pass| Compile::prepare(pass, *preambles, context)) {
                Ok(compile) => Box::new(compile),
                Err(reason) => {
                    context.shortcuts = Some(Choice::None(reason).to_string());
                    Box::new(LocalTool)
                }
            }
        }
    }
}

/// Which preamble a compiler pass would use if it ran now, or why none. `None` for other jobs.
pub fn explain(cache: &mut Cache, job: &ResolvedJob) -> Option<String> {
    let offcc_job::Strategy::ClangPass { tags, preambles } = &job.strategy else { return None };
    let choice = Pass::of(job, tags).and_then(|pass| {
        let workspace = Workspace::new(&pass, &job.task())?;
        let finder = workspace.finder(&pass, *preambles)?;
        let lookup = finder.look_up(cache, workspace.scratch.path());
        Ok(lookup.into())
    });
    Some(choice.unwrap_or_else(Choice::None).to_string())
}
