//! Finds Clang, CUDA and ROCm, and asks Clang for each tool's settings.
//!
//! Everything here returns facts as data. Which jobs exist, their order and their files are the
//! planner's business, so the files in Clang's answer become holes for the planner to fill.

mod answer;
mod clang;
mod config;
mod dialect;
pub mod jobs;
mod sdk;
pub mod sdk_flags;
mod tool_command;
mod wrapper;

pub use answer::{Answer, parse_commands};
pub use clang::Clang;
pub use dialect::Dialect;
pub use sdk::{Cuda, DeviceLibraries, Hip, Origin, cuda_12_wheels};
pub use tool_command::{Emit, Pass, Tool, ToolCommand, Word};
