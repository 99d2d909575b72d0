//! Real toolchains and scratch folders for tests and benchmarks. Never shipped.
//!
//! A missing tool panics with the command that installs it, so no test skips silently.

mod proxy;
mod sandbox;
mod server;
mod toolchains;
mod wait;

pub use proxy::{Fault, Proxy};
pub use sandbox::{Finished, Sandbox};
pub use server::{Server, free_port};
pub use toolchains::{Llvm, build_tools, cuda_12, cuda_13, install_dir, openmp_19, program};
pub use wait::wait_until;
