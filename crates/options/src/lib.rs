//! Clang's command line as a typed value.
//!
//! It validates very little: `clang -###` sees every flag, and Clang rejects the bad ones itself.

mod argument;
mod cuid_flags;
mod file_type;
mod hipcc;
mod invocation;
mod offloading;
mod response_file;
mod sdk;
mod selection;
mod stand_in;
mod table;
mod word;

pub use file_type::{FileType, Phase};
pub use hipcc::{Hipcc, HipccCommand};
pub use invocation::{ArchChange, ArchScope, Input, Invocation, PrintMode, SaveTemps, Sides};
pub use response_file::expand_response_files;
pub use sdk::SdkFlags;
pub use stand_in::{STAND_IN, StandIns};
pub use word::{joined, split_once, strip_prefix};
