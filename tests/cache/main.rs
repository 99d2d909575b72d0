//! Compares the cache and the shortcuts with Clang. `offcc cache stats` shows how each job ran.

mod background;
mod cases;
mod ci;
mod clang_query;
mod clock;
mod commands;
mod cutoff;
mod file_systems;
mod folder_stamps;
mod generated;
mod no_locks;
mod observer;
mod preamble_debug_info;
mod preamble_deferred;
mod preamble_files;
mod preamble_openmp;
mod preamble_pruning;
mod preamble_state;
mod preamble_variables;
mod project;
mod skipped_shortcuts;
mod stale;
mod store;
