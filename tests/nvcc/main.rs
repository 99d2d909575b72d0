//! offcc in front of nvcc, against `nvcc --keep` on the same command.

mod cluster;
mod command_lines;
mod diagnostics;
mod edits;
mod hand_over;
mod project;
mod rebuilds;
mod same_files;
mod stale;
