//! nvcc's front end.
//!
//! nvcc itself says what a command line means: `nvcc --dryrun` lists the commands that it would run.
//! This crate makes a plan of that listing, and holds the strategies and helper steps of its jobs.
//! Whatever it does not understand is [`Unplanned`], and left to nvcc. `docs/nvcc.md` has the rules.
//!
//! ```text
//! argv ─► Invocation ─► nvcc --dryrun ─► Listing ─► Steps ─► Plan
//! ```

mod diagnostics;
mod helper;
mod host_flags;
mod invocation;
mod line_marker;
mod listing;
mod plan;
mod policy;
mod shell;
mod steps;
mod strategy;
mod unplanned;

pub use diagnostics::Diagnostics;
pub use helper::{Mismatch, SUBCOMMAND, run_helper};
pub use invocation::Invocation;
pub use listing::Listing;
pub use plan::{Fallback, Order, Planned, PlanningContext, plan};
pub use policy::query;
pub use strategy::strategy;
pub use unplanned::Unplanned;
