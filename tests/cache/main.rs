//! The cache and the shortcuts, held to Clang. `offcc cache stats` shows which way each job took.

mod clock;
mod commands;
mod cutoff;
mod file_systems;
mod generated;
mod giving_way;
mod observer;
mod preamble_deferred;
mod preamble_files;
mod preamble_lightening;
mod preamble_openmp;
mod preamble_state;
mod preamble_variables;
mod project;
mod question;
mod stale;
mod store;
mod trap;
