//! Subcommands that pack, unpack and inspect GPU code.
//!
//! Each takes the arguments after its name, and a stream for what belongs on standard output.

mod bundler;
mod embed;
mod flags;
mod input;
mod output;
mod packager;

pub use bundler::bundler;
pub use embed::embed;
pub use packager::packager;
