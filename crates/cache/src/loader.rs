//! The dynamic loader's index of libraries, `/etc/ld.so.cache`.
//!
//! It changes with every installed package and differs between machines, so a result depends only
//! on its entries for the libraries that the tool loaded.

use std::ffi::CStr;
use std::fs;
use std::path::Path;

use bstr::ByteSlice;

use crate::Digest;

pub(crate) const INDEX: &[u8] = b"/etc/ld.so.cache";

/// Before glibc 2.32, a table in an older format comes first. Offsets count from this word.
const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
const HEADER_SIZE: usize = 48;
const ENTRY_SIZE: usize = 24;
/// These bits of an entry's flags are zero for a 32-bit x86 library.
const ABI_BITS: u32 = 0xff00;

/// A digest of the paths that `index` has for the libraries called `names`, in the loader's order.
/// An index in an unknown format counts whole.
pub(crate) fn digest_of_entries(index: &Path, names: &[Vec<u8>]) -> Digest {
    let bytes = fs::read(index).unwrap_or_default();
    paths_of(&bytes, names).map_or_else(|| Digest::of(&bytes), Digest::of_parts)
}

fn paths_of<'a>(index: &'a [u8], names: &[Vec<u8>]) -> Option<Vec<&'a [u8]>> {
    let index = &index[index.find(MAGIC)?..];
    let number = |at: usize| Some(u32::from_ne_bytes(*index.get(at..)?.first_chunk()?));
    let text = |at: usize| {
        Some(CStr::from_bytes_until_nul(index.get(number(at)? as usize..)?).ok()?.to_bytes())
    };
    let mut paths = Vec::new();
    for entry in (HEADER_SIZE..).step_by(ENTRY_SIZE).take(number(MAGIC.len())? as usize) {
        let (flags, name) = (number(entry)?, text(entry + 4)?);
        if flags & ABI_BITS != 0 && names.iter().any(|it| it == name) {
            paths.push(text(entry + 8)?);
        }
    }
    Some(paths)
}
