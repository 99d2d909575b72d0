//! The strategies for nvcc's steps. Each gives the outputs and diagnostics of the plain step.

mod cicc;
mod host_compile;
mod remote_cicc;
mod tools;

use offcc_job::NvccStep;
use offcc_worker::Strategy;

pub fn strategy(step: NvccStep) -> Box<dyn Strategy> {
    match step {
        NvccStep::ReadSources => Box::new(tools::ReadSources),
        NvccStep::Cudafe => Box::new(tools::Cudafe),
        NvccStep::Cicc => Box::new(cicc::Cicc),
        NvccStep::HostCompile { is_clang } => Box::new(host_compile::HostCompile { is_clang }),
    }
}
