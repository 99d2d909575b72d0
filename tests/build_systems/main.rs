//! Real build systems drive offcc, on projects that know nothing of it.

mod caches;
mod cargo;
mod cmake;
mod launcher;
mod make;
mod meson;
mod nvcc;
mod project;
