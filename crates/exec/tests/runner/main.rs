//! Tests of the runner, each in a process of its own, with `sh` scripts for tools.
//!
//! Jobs that must overlap wait for each other's marker files, so no test depends on speed.

mod artifacts;
mod clean_up;
mod driver;
mod failures;
mod harness;
mod order;
mod slots;
