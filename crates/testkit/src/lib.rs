//! Real toolchains and scratch folders for tests and benchmarks. Never shipped.
//!
//! A missing tool panics with the command that installs it, so no test skips silently.

mod kernel;
mod proxy;
mod sandbox;
mod server;
mod tier;
mod toolchains;
mod wait;

pub use kernel::Kernel;
pub use proxy::{Fault, Proxy};
pub use sandbox::{Finished, Sandbox};
pub use server::{Server, free_port};
pub use tier::Tier;
pub use toolchains::{
    Llvm, build_tools, cuda_12, cuda_13, install_dir, nvcc_12, nvcc_13, openmp_19, program,
};
pub use wait::wait_until;

/// Declares what a kernel needs where there are no runtime headers.
pub const PRELUDE: &str = r#"
struct dim3 { unsigned x, y, z; };
extern "C" int cudaLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
"#;
