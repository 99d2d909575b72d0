//! Finding toolchains, `offcc hipcc`, `offcc doctor`, and Clangs that offcc does not know.

mod clang;
mod cuda;
mod doctor;
mod hipcc;
mod machine;
mod rocm;
