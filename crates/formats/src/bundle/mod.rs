//! Clang offload bundles: one payload for each target, under an [`EntryId`].
//!
//! | Form | Holds | Read | Write |
//! |---|---|---|---|
//! | Binary | HIP fat binaries, bitcode | [`read_binary`] | [`write_binary`] |
//! | Text | preprocessed source, assembly | [`read_text`] | [`write_text`] |
//! | Object | relocatable HIP code, in the host's ELF file | [`read_object`] | [`write_object`] |
//! | Compressed | a binary or text bundle | [`Compressed`] | [`write_compressed`] |
//!
//! [`walk`] reads a file or a `.hip_fatbin` section that holds any number of binary and compressed
//! bundles.

mod binary;
mod compressed;
mod id;
mod object;
mod text;

pub use binary::{Listed, read_binary, write_binary};
pub use compressed::{Compressed, CompressionOptions, write_compressed};
pub use id::EntryId;
pub use object::{read_object, write_host_object, write_object};
pub use text::{read_text, write_text};

use crate::{Region, Result};

/// The first bytes of a binary bundle, and of the section names in the object form.
pub const MAGIC: &[u8] = crate::elf::BUNDLE_SECTION_PREFIX;
/// The first bytes of a compressed bundle.
pub const COMPRESSED_MAGIC: &[u8] = b"CCOB";

/// One payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    /// The ID as stored, which parses as an [`EntryId`] unless the producer was at fault.
    pub id: &'a str,
    /// The payload.
    pub data: Region<'a>,
}

/// A bundle that [`walk`] found.
#[derive(Clone, Debug)]
pub enum Stored<'a> {
    /// A binary bundle's entries.
    Plain(Vec<Entry<'a>>),
    /// A bundle that has not been decompressed yet.
    Compressed(Compressed<'a>),
}

/// Whether `bytes` start like a binary or compressed bundle.
pub fn is_bundle(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) || bytes.starts_with(COMPRESSED_MAGIC)
}

/// The binary and compressed bundles that lie one after another in `region`, with any zeros between.
pub fn walk(region: Region<'_>) -> Result<Vec<Stored<'_>>> {
    let mut bundles = Vec::new();
    region.each_container(|rest| {
        let (bundle, size) = if rest.bytes().starts_with(COMPRESSED_MAGIC) {
            let bundle = Compressed::read(rest)?;
            (Stored::Compressed(bundle), bundle.stored().size())
        } else {
            let (entries, size) = binary::read_with_size(rest)?;
            (Stored::Plain(entries), size)
        };
        bundles.push(bundle);
        Ok(size)
    })?;
    Ok(bundles)
}
