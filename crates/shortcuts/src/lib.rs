//! The strategies for the jobs of Clang's front end.
//!
//! A compiler pass may start from a precompiled preamble, and may stop early if its back end has
//! seen the same code before. Back ends, `ptxas` and device links may run on a cluster.
//!
//! A shortcut gives the outputs and diagnostics of the plain job, or the plain job runs.
//! `docs/shortcuts.md` and `docs/remote.md` have the rules.

mod checkout;
mod compile;
mod cutoff;
mod ir;
mod pass;
pub mod pch;
mod preamble;
mod query;
mod remote_back_end;
mod remote_tool;

use offcc_worker::{Context, LocalTool, Strategy};

use compile::Compile;
use pass::Pass;
use query::Query;
use remote_tool::RemoteTool;

/// The strategy that the job names.
pub fn choose_strategy<'a>(context: &mut Context<'a, '_>) -> Box<dyn Strategy + 'a> {
    use offcc_job::Strategy as Named;
    match &context.job.strategy {
        Named::Tool => Box::new(LocalTool),
        Named::Ptxas => Box::new(RemoteTool::Ptxas),
        Named::DeviceLink => Box::new(RemoteTool::DeviceLink),
        &Named::ClangQuery { names_config_file } => Box::new(Query { names_config_file }),
        Named::ClangPass { tags, preambles } => {
            let pass = Pass::of(context.job, tags);
            match pass.and_then(|pass| Compile::prepare(pass, *preambles, context)) {
                Some(compile) => Box::new(compile),
                None => Box::new(LocalTool),
            }
        }
    }
}
