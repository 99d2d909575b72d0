//! Turns a command line into actions, steps and jobs.
//!
//! Each stage is a pure function: nothing here reads files, the environment or the clock, or
//! starts a process.
//!
//! | Stage | Holds | Shown by |
//! |---|---|---|
//! | [`Offloading`] | the kind, driver and targets | |
//! | [`Actions`] | what happens to each input, phase by phase | `-ccc-print-phases` |
//! | [`Steps`] | actions grouped into runs of a tool, with named files | `-ccc-print-bindings` |
//! | [`plan_jobs`] | steps with their commands from `clang -###` | `-###` |

mod actions;
mod jobs;
mod offload_kind;
mod offloading;
mod steps;
mod targets;
mod unplanned;

pub use actions::Actions;
pub use jobs::{HostOrder, PlanningContext, needs_host_commands, plan_jobs};
pub use offloading::Offloading;
pub use steps::Steps;
pub use unplanned::Unplanned;
