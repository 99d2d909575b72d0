//! Turns the selected device code and Clang's commands into jobs. It reads no files or variables,
//! and runs no processes.

mod device;
mod files;
mod group;
mod host;
mod lto;
mod nvptx;
mod package;
mod tools;

use std::path::Path;

use anyhow::{Context, Result};
use offcc_job::{Artifact, Plan};

use crate::host_line::{HostLine, Linker};
use crate::request::Request;
use crate::scan::Inputs;
use crate::select::Selection;
pub(crate) use files::{Extracted, Files};
pub(crate) use group::link_subject;
pub use host::is_host_link;
pub(crate) use host::plain_link;
pub(crate) use nvptx::{NvidiaTools, NvlinkLine};
pub(crate) use tools::{Line, LinkTools, LtoTools, Placeholders};

/// All that a link's plan depends on.
pub(crate) struct Link<'o, 'a> {
    pub(crate) request: &'o Request,
    pub(crate) line: &'o HostLine,
    pub(crate) linker: Linker,
    pub(crate) inputs: &'o Inputs<'a>,
    pub(crate) selection: &'o Selection<'o, 'a>,
    pub(crate) link_tools: &'o LinkTools,
    /// For each group, NVIDIA's tools if nvlink links it.
    pub(crate) nvidia: &'o [Option<NvidiaTools<'o, 'a>>],
    pub(crate) offcc: &'o Path,
}

struct Planner<'o, 'a> {
    link: &'o Link<'o, 'a>,
    plan: Plan,
    files: Files<'a>,
}

impl<'o, 'a> Link<'o, 'a> {
    /// The jobs, and the files that must be written before they run.
    pub(crate) fn plan(&'o self, files: Files<'a>) -> Result<(Plan, Vec<Extracted<'a>>)> {
        let mut planner = Planner { link: self, plan: Plan::default(), files };
        let groups = 0..self.selection.groups.len();
        let images = groups.map(|group| planner.link_group(group)).collect::<Result<Vec<_>>>()?;
        if self.request.fatbin_only {
            let kind = self.selection.groups.iter().flat_map(|group| &group.kinds).next();
            let kind = *kind.context("the inputs have no device code")?;
            let output = Artifact::Output(self.line.output_path().into());
            let output = planner.plan.add_artifact(output);
            planner.package(kind, &images, output)?;
            if self.link_tools.flags.save_temps {
                // With `--save-temps`, `clang-linker-wrapper` also leaves a copy of the output.
                let copy = planner.intermediate(package::extension(kind));
                planner.package(kind, &images, copy)?;
            }
        } else {
            planner.link_host(&images)?;
        }
        Ok((planner.plan, planner.files.into_extracted()))
    }
}
