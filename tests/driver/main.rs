//! The compiler driver, run on real files with real tools.

mod command_line;
mod concurrency;
mod depfiles;
mod failures;
mod founding;
mod looking;
mod project;
mod same_code;
