//! The strategies for nvcc's steps. Each gives the outputs and diagnostics of the plain step.

mod front_ends;
mod host_compile;
mod preprocess;
mod read_sources;
mod remote;

use offcc_job::NvccStep;
use offcc_worker::Strategy;

pub fn strategy(step: NvccStep) -> Box<dyn Strategy> {
    match step {
        NvccStep::ReadSources => Box::new(read_sources::ReadSources),
        NvccStep::PreprocessWithGcc => Box::new(preprocess::PreprocessWithGcc),
        NvccStep::Cudafe => Box::new(front_ends::Cudafe),
        NvccStep::Cicc => Box::new(front_ends::Cicc),
        NvccStep::HostCompile { is_clang } => Box::new(host_compile::HostCompile { is_clang }),
    }
}
