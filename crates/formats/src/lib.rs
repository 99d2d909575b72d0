//! Readers and writers for the containers that carry GPU code: Clang's offload bundles, LLVM's
//! offload binaries, NVIDIA's fatbins, and the host files that hold them. To learn what a file
//! holds whatever the container, start with [`device_code::scan`].
//!
//! Nothing here touches the file system. A reader takes a [`Region`] and returns views into it; a
//! writer streams to an [`std::io::Write`]. Damaged input gives an [`Error`] with an offset, and
//! neither time nor memory depends on a size that a header merely claims.
//!
//! ```
//! use offcc_formats::{Region, bundle};
//!
//! let mut file = Vec::new();
//! bundle::write_binary(&mut file, &[("hipv4-amdgcn-amd-amdhsa--gfx90a", b"code")], 4096)?;
//!
//! let entries = bundle::read_binary(Region::new(&file))?;
//! assert_eq!(entries[0].id.parse::<bundle::EntryId>()?.target.processor(), "gfx90a");
//! assert_eq!((entries[0].data.offset(), entries[0].data.bytes()), (4096, &b"code"[..]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![deny(missing_docs)]
#![forbid(unsafe_code)]

pub mod archive;
pub mod bitcode;
pub mod bundle;
mod compression;
pub mod device_code;
pub mod elf;
mod error;
pub mod fatbin;
mod hash;
pub mod offload_binary;
mod region;
mod string_table;
mod target_id;

pub use compression::Compression;
pub use error::{Error, InvalidId, Result};
pub use hash::h64;
pub use region::Region;
pub use target_id::TargetId;

/// Writes `count` zero bytes.
fn pad(out: &mut dyn std::io::Write, count: u64) -> std::io::Result<()> {
    use std::io::{Read, copy, repeat};
    copy(&mut repeat(0).take(count), out).map(drop)
}
