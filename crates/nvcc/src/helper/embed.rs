//! Puts the fatbin into a host object that was compiled with an empty one.

use bstr::ByteSlice;
use offcc_formats::Region;
use offcc_formats::elf::{self, Elf};

/// The object that the compiler writes when it includes `real` in place of `placeholder`. `None`
/// unless those differ only in their data, and the object is laid out by the rules that offcc knows.
pub(super) fn embed(host: &[u8], placeholder: &[u8], real: &[u8]) -> Option<Vec<u8>> {
    let (placeholder, real) = (FatbinSource::parse(placeholder)?, FatbinSource::parse(real)?);
    let object = Elf::parse(Region::new(host)).ok()?;
    let with = |data: &[u8]| {
        let mut bytes = Vec::with_capacity(host.len() + data.len());
        elf::replace_placeholder(&mut bytes, &object, &placeholder.data, data).ok().map(|()| bytes)
    };
    let holds = placeholder.frame == real.frame
        && !placeholder.data.is_empty()
        // A wrapper or a configuration file has added `-g`.
        && !host.contains_str(".debug_line")
        && host.contains_str(&placeholder.data)
        && with(&placeholder.data)? == host;
    holds.then(|| with(&real.data)).flatten()
}

/// The C file that `fatbinary` writes, which defines the fatbin in assembly.
struct FatbinSource<'a> {
    data: Vec<u8>,
    /// The other lines, less the one that declares the data's size. Only debug information has that.
    frame: Vec<&'a [u8]>,
}

impl<'a> FatbinSource<'a> {
    fn parse(text: &'a [u8]) -> Option<Self> {
        let (mut data, mut frame) = (Vec::new(), Vec::new());
        for line in text.lines() {
            if let Some(list) = line.strip_prefix(b"\".quad ") {
                for number in list.strip_suffix(b"\\n\"")?.to_str().ok()?.split(',') {
                    let number = u64::from_str_radix(number.trim().strip_prefix("0x")?, 16).ok()?;
                    // CUDA's hosts are all little-endian.
                    data.extend(number.to_le_bytes());
                }
            } else if !line.ends_with(b"];")
                || line
                    != format!("extern const unsigned long long fatbinData[{}];", data.len() / 8)
                        .as_bytes()
            {
                frame.push(line);
            }
        }
        Some(Self { data, frame })
    }
}
