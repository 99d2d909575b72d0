//! NVIDIA fatbins: cubins, PTX and LTO-IR for several GPUs.
//!
//! NVIDIA does not document the format, so this only reads it; `fatbinary` is the writer.

use std::borrow::Cow;

use crate::compression::Packed;
use crate::{Compression, Region, Result};

/// The first bytes of a fatbin.
pub const MAGIC: &[u8] = b"\x50\xed\x55\xba";

const HEADER_SIZE: u64 = 16;
/// Old toolkits wrote headers that end after the flags.
const SHORTEST_ENTRY_HEADER: u64 = 48;

const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const SCRAMBLED: u64 = 0x1_0000;
const ARCHITECTURE_SPECIFIC: u64 = 0x10_0000;
const FAMILY_SPECIFIC: u64 = 0x20_0000;

/// The images of one translation unit or one device link.
#[derive(Clone, Debug)]
pub struct Fatbin<'a> {
    /// Where it starts in the file.
    pub offset: u64,
    /// The images, in stored order.
    pub entries: Vec<Entry<'a>>,
}

/// What an entry holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// PTX text.
    Ptx,
    /// Machine code.
    Cubin,
    /// Input for NVIDIA's link-time optimizer.
    LtoIr,
    /// Something else, with its number.
    Other(u16),
}

/// One image.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    kind: Kind,
    sm: u64,
    flags: u64,
    stored: Region<'a>,
    packed: Option<Packed<'a>>,
}

/// The fatbins that lie one after another in `region`, with any zeros between. Only headers are read.
pub fn walk(region: Region<'_>) -> Result<Vec<Fatbin<'_>>> {
    let mut fatbins = Vec::new();
    region.each_container(|rest| {
        if !rest.bytes().starts_with(MAGIC) {
            return Err(rest.error(0, "expected a fatbin"));
        }
        let header = rest.part(0, HEADER_SIZE, "fatbin header")?;
        let (version, header_size) = (header.field(4, 2), header.field(6, 2));
        if version != 1 || header_size < HEADER_SIZE {
            return Err(
                rest.error(4, format!("unsupported fatbin version {version} or header size"))
            );
        }
        let body = rest.part(header_size, header.field(8, 8), "fatbin")?;
        fatbins.push(Fatbin { offset: rest.offset(), entries: read_entries(body)? });
        Ok(header_size + body.size())
    })?;
    Ok(fatbins)
}

fn read_entries(mut rest: Region<'_>) -> Result<Vec<Entry<'_>>> {
    let mut entries = Vec::new();
    while rest.size() > 0 {
        let header_size = rest.part(0, 8, "fatbin entry")?.field(4, 4);
        if header_size < SHORTEST_ENTRY_HEADER {
            return Err(rest.error(4, "fatbin entry header is too short"));
        }
        let header = rest.part(0, header_size, "fatbin entry")?;
        let payload = rest.part(header_size, header.field(8, 8), "fatbin image")?;
        entries.push(Entry::read(header, payload)?);
        rest = rest.after(header_size + payload.size());
    }
    Ok(entries)
}

impl<'a> Entry<'a> {
    fn read(header: Region, payload: Region<'a>) -> Result<Self> {
        let kind = match header.field(0, 2) {
            1 => Kind::Ptx,
            2 => Kind::Cubin,
            8 => Kind::LtoIr,
            other => Kind::Other(other as u16),
        };
        let flags = header.field(40, 8);
        let mut entry =
            Self { kind, sm: header.field(28, 4), flags, stored: payload, packed: None };
        let methods = [(ZSTD, Compression::Zstd), (LZ4, Compression::Lz4)];
        if let Some((_, method)) = methods.into_iter().find(|(flag, _)| flags & flag != 0) {
            let size = header.part(56, 8, "fatbin entry")?.field(0, 8);
            entry.stored = payload.part(0, header.field(16, 4), "compressed image")?;
            entry.packed = Some(Packed::new(method, entry.stored, size)?);
        } else if header.field(16, 4) != 0 {
            // Compressed, but by a method that we do not know.
            entry.flags |= SCRAMBLED;
        }
        Ok(entry)
    }

    /// What the image is.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Such as `sm_80`, `sm_90a` or `sm_100f`; for PTX too.
    pub fn arch(&self) -> String {
        let suffixes = [(ARCHITECTURE_SPECIFIC, "a"), (FAMILY_SPECIFIC, "f")];
        let suffix = suffixes.into_iter().find(|(flag, _)| self.flags & flag != 0);
        format!("sm_{}{}", self.sm, suffix.map_or("", |(_, suffix)| suffix))
    }

    /// The image as it lies in the file.
    pub fn stored(&self) -> Region<'a> {
        self.stored
    }

    /// How the image is compressed, if it is.
    pub fn compression(&self) -> Option<Compression> {
        self.packed.map(|packed| packed.method)
    }

    /// The size once decompressed. For PTX it includes the NULs at the end.
    pub fn size(&self) -> u64 {
        self.packed.map_or(self.stored.size(), |packed| packed.size)
    }

    /// Whether only NVIDIA's tools can decode the image, as with compressed LTO-IR.
    pub fn is_scrambled(&self) -> bool {
        self.flags & SCRAMBLED != 0
    }

    /// The image, decompressed. PTX comes without the NULs at its end.
    pub fn contents(&self) -> Result<Cow<'a, [u8]>> {
        if self.is_scrambled() {
            return Err(self.stored.error(0, "only NVIDIA's tools can decode this image"));
        }
        let mut contents = match self.packed {
            Some(packed) => Cow::Owned(packed.unpack()?),
            None => Cow::Borrowed(self.stored.bytes()),
        };
        if let (Kind::Ptx, Some(end)) = (self.kind, contents.iter().rposition(|&byte| byte != 0)) {
            contents.to_mut().truncate(end + 1);
        }
        Ok(contents)
    }
}
