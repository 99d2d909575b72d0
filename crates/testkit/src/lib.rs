//! Real toolchains and scratch folders for tests and benchmarks. Never shipped.
//!
//! A missing tool panics with the command that installs it, so no test skips silently.

mod sandbox;
mod toolchains;

pub use sandbox::{Finished, Sandbox};
pub use toolchains::{Llvm, build_tools, cuda_12, cuda_13, install_dir, openmp_19, program};
