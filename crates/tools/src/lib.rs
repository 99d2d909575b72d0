//! Subcommands that pack, unpack and inspect GPU code.
//!
//! Each takes the arguments after its name, and a stream for what belongs on standard output.

mod bundler;
mod embed;
mod extract;
mod flags;
mod input;
mod inspect;
mod output;
mod packager;

pub use bundler::bundler;
pub use embed::embed;
pub use extract::extract;
pub use inspect::inspect;
pub use packager::packager;
