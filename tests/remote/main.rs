//! Compares builds through a real Remote Execution API server on loopback with local ones.

mod execution;
mod faults;
mod placement;
mod project;
mod sharing;
