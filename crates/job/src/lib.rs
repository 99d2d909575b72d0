//! Jobs, artifacts and plans as plain data.
//!
//! A front end makes a [`Plan`] of [`Job`]s. Each job says what it is, what to run, how the cache
//! and the scheduler must treat it, and which shortcuts apply. No later stage reads its flags.
//!
//! A plan is acyclic and each artifact has at most one producer. Paths stay symbolic until a job
//! is spawned, so random temporary names never reach a plan.

mod artifact;
mod command;
mod plan;
mod policy;
mod ptxas;
mod response_file;
mod script;
mod strategy;
mod subject;

pub use artifact::{Artifact, ArtifactId};
pub use command::{Access, Arg, Command};
pub use plan::{Job, Plan};
pub use policy::{CachePolicy, Policy, RemotePolicy, Variables};
pub use ptxas::{PTXAS_RELOCATABLE_FLAGS, ptxas_threads_flag};
pub use response_file::move_to_response_files;
pub use script::verbose_line;
pub use strategy::{NvccStep, PreambleScope, Strategy};
pub use subject::{Role, Subject, Target};
