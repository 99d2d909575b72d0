//! The compiler driver, run on real files with real tools.

mod command_line;
mod concurrency;
mod depfiles;
mod diagnostics;
mod failures;
mod host_pch;
mod memory;
mod print_modes;
mod project;
mod same_code;
mod side_files;
mod stress;
mod trace;
mod upstream_regressions;
mod verify;
