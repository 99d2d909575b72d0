//! Finds Clang, CUDA and ROCm, and reads the tool commands that `clang -###` lists.
//!
//! The planner decides which jobs exist, their order and their files. So the input and output files
//! in Clang's commands become placeholders, which the planner replaces.

mod clang;
mod clang_search;
mod config;
pub mod jobs;
mod query_output;
mod release;
mod sdk;
pub mod sdk_flags;
mod tool_command;
mod wrapper;

pub use clang::Clang;
pub use query_output::{QueryOutput, parse_commands};
pub use release::ClangRelease;
pub use sdk::{Cuda, DeviceLibraries, Hip, Origin, cuda_12_wheels};
pub use tool_command::{Emit, Pass, Tool, ToolCommand, Word};
