//! Real build systems drive offcc, on projects that know nothing of it.

mod cargo;
mod cmake;
mod launcher;
mod make;
mod meson;
mod nvcc;
mod project;
