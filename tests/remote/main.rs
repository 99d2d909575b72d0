//! Builds through a real Remote Execution API server on loopback, held to local ones.

mod execution;
mod faults;
mod project;
mod sharing;
