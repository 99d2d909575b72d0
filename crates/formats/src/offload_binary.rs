//! LLVM offload binaries: device images, each with its kind and a map of strings.
//!
//! Clang embeds them in the `.llvm.offloading` section for OpenMP, and for relocatable CUDA and HIP
//! code under `--offload-new-driver`. Versions 1 and 2 are read; version 1, which every release of
//! LLVM accepts, is written.

use std::io::{self, Write};

use crate::region::Allowance;
use crate::string_table::StringTable;
use crate::{Region, Result, pad};

/// The first bytes of an offload binary.
pub const MAGIC: &[u8] = b"\x10\xff\x10\xad";

const HEADER_SIZE: u64 = 32;
const ENTRY_SIZE: u64 = 40;
const ALIGNMENT: u64 = 8;
/// In version 2, marks an entry that has only strings.
const NO_IMAGE: u64 = 1;

/// The programming model that an image was built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum OffloadKind {
    /// OpenMP.
    OpenMp,
    /// CUDA.
    Cuda,
    /// HIP, in either numbering.
    Hip,
    /// SYCL.
    Sycl,
    /// Another value, as stored. Zero means none.
    Other(u16),
}

/// LLVM renumbered HIP without changing the format's version, and each release misreads the other
/// number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HipNumber {
    /// As LLVM 19 has it.
    Three = 3,
    /// As LLVM 22 has it.
    Four = 4,
}

impl OffloadKind {
    /// The kind that LLVM's tools call `name`.
    pub fn named(name: &str) -> Option<Self> {
        [Self::OpenMp, Self::Cuda, Self::Hip, Self::Sycl].into_iter().find(|k| k.name() == name)
    }

    /// The name that LLVM's tools use.
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenMp => "openmp",
            Self::Cuda => "cuda",
            Self::Hip => "hip",
            Self::Sycl => "sycl",
            Self::Other(_) => "none",
        }
    }

    fn from_number(number: u16) -> Self {
        match number {
            1 => Self::OpenMp,
            2 => Self::Cuda,
            3 | 4 => Self::Hip,
            8 => Self::Sycl,
            other => Self::Other(other),
        }
    }

    fn number(self, hip: HipNumber) -> u16 {
        match self {
            Self::OpenMp => 1,
            Self::Cuda => 2,
            Self::Hip => hip as u16,
            Self::Sycl => 8,
            Self::Other(number) => number,
        }
    }
}

/// What the packager took an image for. It goes by the file's extension, so Clang's cubins are
/// [`Self::OBJECT`]: to know the format, look at the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageKind(pub u16);

impl ImageKind {
    /// An unknown extension.
    pub const NONE: Self = Self(0);
    /// `.o`
    pub const OBJECT: Self = Self(1);
    /// `.bc`, or bitcode under any name.
    pub const BITCODE: Self = Self(2);
    /// `.cubin`
    pub const CUBIN: Self = Self(3);
    /// `.fatbin`
    pub const FATBIN: Self = Self(4);
    /// `.s`
    pub const PTX: Self = Self(5);

    const EXTENSIONS: [&str; 6] = ["", "o", "bc", "cubin", "fatbin", "s"];

    /// The kind of a file with this extension.
    pub fn of_extension(extension: &[u8]) -> Self {
        let index = Self::EXTENSIONS.iter().position(|known| known.as_bytes() == extension);
        index.map_or(Self::NONE, |index| Self(index as u16))
    }

    /// The extension of this kind's files, or nothing.
    pub fn extension(self) -> &'static str {
        Self::EXTENSIONS.get(usize::from(self.0)).unwrap_or(&"")
    }
}

/// One device image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    /// The programming model.
    pub offload_kind: OffloadKind,
    /// The declared format.
    pub image_kind: ImageKind,
    /// Keys and values, in stored order. Clang writes `feature` at times, then `arch` and `triple`.
    pub strings: Vec<(&'a str, &'a [u8])>,
    /// The image.
    pub image: Region<'a>,
}

impl<'a> Entry<'a> {
    /// The value of `key`, or nothing if it is absent or not text.
    pub fn string(&self, key: &str) -> &'a str {
        let pair = self.strings.iter().find(|(name, _)| *name == key);
        pair.and_then(|(_, value)| str::from_utf8(value).ok()).unwrap_or_default()
    }

    /// The target triple.
    pub fn triple(&self) -> &'a str {
        self.string("triple")
    }

    /// The target ID. For a CPU it is empty or `generic`.
    pub fn arch(&self) -> &'a str {
        self.string("arch")
    }
}

/// The images of all the offload binaries in `region`, which lie one after another.
pub fn read(region: Region<'_>) -> Result<Vec<Entry<'_>>> {
    let mut entries = Vec::new();
    region.each_container(|rest| read_one(rest, &mut entries))?;
    Ok(entries)
}

fn read_one<'a>(rest: Region<'a>, entries: &mut Vec<Entry<'a>>) -> Result<u64> {
    if !rest.bytes().starts_with(MAGIC) {
        return Err(rest.error(0, "expected an offload binary"));
    }
    let header = rest.part(0, HEADER_SIZE, "offload binary header")?;
    let (count, pair_size) = match header.field(4, 4) {
        1 => (1, 16),
        2 => (header.field(24, 8), 24),
        other => return Err(rest.error(4, format!("unsupported offload binary version {other}"))),
    };
    let binary = rest.part(0, header.field(8, 8), "offload binary")?;
    if binary.size() < HEADER_SIZE {
        return Err(rest.error(8, "offload binary is smaller than its header"));
    }
    let mut allowance = Allowance::of(binary);
    for entry in binary.records(header.field(16, 8), count, ENTRY_SIZE, "offload entry")? {
        if pair_size == 24 && entry.field(4, 4) & NO_IMAGE != 0 {
            continue;
        }
        let pairs =
            binary.records(entry.field(8, 8), entry.field(16, 8), pair_size, "string map")?;
        let strings = pairs.map(|pair| read_pair(binary, pair, &mut allowance));
        let strings = strings.collect::<Result<_>>()?;
        entries.push(Entry {
            image_kind: ImageKind(entry.field(0, 2) as u16),
            offload_kind: OffloadKind::from_number(entry.field(2, 2) as u16),
            strings,
            image: allowance.spend(binary.part(
                entry.field(24, 8),
                entry.field(32, 8),
                "image",
            )?)?,
        });
    }
    Ok(binary.size())
}

fn read_pair<'a>(
    binary: Region<'a>,
    pair: Region,
    allowance: &mut Allowance,
) -> Result<(&'a str, &'a [u8])> {
    allowance.spend(pair)?;
    let key = allowance.spend(binary.c_string(pair.field(0, 8))?)?;
    let value = match pair.size() {
        16 => binary.c_string(pair.field(8, 8))?,
        _ => binary.part(pair.field(8, 8), pair.field(16, 8), "string")?,
    };
    Ok((key.text("key")?, allowance.spend(value)?.bytes()))
}

/// Writes one offload binary. Several in a row make a package or the contents of a section.
pub fn write(out: &mut dyn Write, entry: &Entry, hip: HipNumber) -> io::Result<()> {
    let strings: Vec<_> = entry.strings.iter().flat_map(|&(k, v)| [k.as_bytes(), v]).collect();
    if strings.iter().any(|string| string.contains(&0)) {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "a key or value holds a NUL"));
    }
    let table = StringTable::of(&strings);
    let pair_count = entry.strings.len() as u64;
    let map_offset = HEADER_SIZE + ENTRY_SIZE;
    let table_offset = map_offset + 16 * pair_count;
    let image_offset = (table_offset + table.bytes.len() as u64).next_multiple_of(ALIGNMENT);
    let image_end = image_offset + entry.image.size();
    let size = image_end.next_multiple_of(ALIGNMENT);

    let kinds = u64::from(entry.image_kind.0) | u64::from(entry.offload_kind.number(hip)) << 16;
    let mut head = [MAGIC, &1u32.to_le_bytes()].concat();
    let words = [size, HEADER_SIZE, ENTRY_SIZE]
        .into_iter()
        .chain([kinds, map_offset, pair_count, image_offset, entry.image.size()])
        .chain(table.offsets.iter().map(|offset| table_offset + offset));
    head.extend(words.flat_map(u64::to_le_bytes));
    head.extend(&table.bytes);
    head.resize(image_offset as usize, 0);
    out.write_all(&head)?;
    out.write_all(entry.image.bytes())?;
    pad(out, size - image_end)
}
