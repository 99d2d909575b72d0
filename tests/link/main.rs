//! The device link, driven as a user would, with real compilers and linkers.

mod archives;
mod errors;
mod images;
mod modes;
mod openmp;
mod project;
mod registration;
mod targets;
mod unit_ids;
mod wrapper_script;
