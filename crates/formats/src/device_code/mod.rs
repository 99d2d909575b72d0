//! The GPU code in a file, whatever container it is in and whoever built it.
//!
//! ```
//! use offcc_formats::{Region, device_code};
//!
//! let ptx = b".version 8.0\n.target sm_80\n.visible .entry scale() { ret; }\n";
//! let units = device_code::scan(Region::new(ptx))?.expect("a known kind of file");
//! let image = &units[0].images[0];
//! assert_eq!((image.format.name(), image.arch.as_str()), ("ptx", "sm_80"));
//! assert_eq!(image.kernels()?, ["scale"]);
//! assert!(units[0].runs_on(&"sm_90".parse()?) && !units[0].runs_on(&"sm_75".parse()?));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bare;
mod entries;
mod gpu;
mod ptx;
mod scan;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

pub use entries::listed_kernels;
pub use gpu::Gpu;
pub use scan::scan;

use crate::bundle::Compressed;
use crate::offload_binary::OffloadKind;
use crate::{Compression, Region, Result, fatbin};

/// Images of the same code for different targets, of which a runtime or a device link picks one.
///
/// A program has a unit for each translation unit that was not device-linked, and one for each link.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unit<'a> {
    /// The programming model. For a bare image, the one that its format suggests.
    pub kind: OffloadKind,
    /// What holds the images.
    pub container: Container,
    /// Where the unit starts in the file.
    pub offset: u64,
    /// Whether this is NVIDIA's relocatable code in a linked file. The driver looks at it only to
    /// redo the device link for a GPU that the link did not cover.
    pub is_link_input: bool,
    /// The images. The host's entry of a bundle is not one.
    pub images: Vec<Image<'a>>,
}

/// What holds a [`Unit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Container {
    /// Nothing: the file is the image.
    None,
    /// An NVIDIA fatbin.
    Fatbin,
    /// A Clang offload bundle.
    Bundle,
    /// LLVM offload binaries.
    OffloadBinary,
}

/// Code for one target.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Image<'a> {
    /// The target triple.
    pub triple: String,
    /// The target ID, such as `sm_90a` or `gfx90a:xnack+`; for a CPU, empty or `generic`.
    pub arch: String,
    /// The format.
    pub format: Format,
    /// Where the image starts in the file, or else the encoded data that holds it.
    pub offset: u64,
    /// The bytes that it takes up. Images that are compressed together share the total in
    /// proportion to their sizes.
    pub stored_size: u64,
    /// Its size once decompressed.
    pub size: u64,
    /// How it is compressed, if it is.
    pub compression: Option<Compression>,
    source: Source<'a>,
}

#[derive(Clone, Debug)]
enum Source<'a> {
    Plain(Region<'a>),
    Fatbin(fatbin::Entry<'a>),
    /// A part of a bundle that is decompressed once for all its images.
    Compressed(Compressed<'a>, Arc<OnceLock<Result<Vec<u8>>>>, Range<usize>),
    /// Taken out of bitcode.
    Decoded(Result<Vec<u8>>),
}

/// The format of an [`Image`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Format {
    /// NVIDIA machine code.
    Cubin,
    /// PTX text.
    Ptx,
    /// Input for NVIDIA's link-time optimizer.
    LtoIr,
    /// An AMD code object.
    Hsaco,
    /// LLVM bitcode.
    Bitcode,
    /// SPIR-V.
    Spirv,
    /// An ELF file for another processor, such as the host's.
    Elf,
    /// None of these.
    Unknown,
}

impl Format {
    /// Every format.
    pub const ALL: &[Self] = &[
        Self::Cubin,
        Self::Ptx,
        Self::LtoIr,
        Self::Hsaco,
        Self::Bitcode,
        Self::Spirv,
        Self::Elf,
        Self::Unknown,
    ];

    /// A short name in lower case.
    pub fn name(self) -> &'static str {
        self.name_and_extension().0
    }

    /// The usual extension of a file in this format.
    pub fn extension(self) -> &'static str {
        self.name_and_extension().1
    }

    fn name_and_extension(self) -> (&'static str, &'static str) {
        match self {
            Self::Cubin => ("cubin", "cubin"),
            Self::Ptx => ("ptx", "ptx"),
            Self::LtoIr => ("lto-ir", "ltoir"),
            Self::Hsaco => ("hsaco", "hsaco"),
            Self::Bitcode => ("bitcode", "bc"),
            Self::Spirv => ("spirv", "spv"),
            Self::Elf => ("elf", "elf"),
            Self::Unknown => ("unknown", "bin"),
        }
    }
}

impl Container {
    /// A short name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Fatbin => "fatbin",
            Self::Bundle => "bundle",
            Self::OffloadBinary => "offload-binary",
        }
    }
}

impl Image<'_> {
    /// The image, decompressed.
    pub fn contents(&self) -> Result<Cow<'_, [u8]>> {
        Ok(match &self.source {
            Source::Plain(region) => region.bytes().into(),
            Source::Fatbin(entry) => entry.contents()?,
            Source::Compressed(bundle, whole, range) => {
                let whole = whole.get_or_init(|| bundle.decompress());
                whole.as_ref().map_err(Clone::clone)?[range.clone()].into()
            }
            Source::Decoded(bytes) => bytes.as_deref().map_err(Clone::clone)?.into(),
        })
    }

    /// Whether only NVIDIA's tools can decode the image, so that [`Self::contents`] fails.
    pub fn is_scrambled(&self) -> bool {
        matches!(self.source, Source::Fatbin(entry) if entry.is_scrambled())
    }

    /// The kernels' mangled names, sorted. None are known for LTO-IR, SPIR-V and unknown formats.
    pub fn kernels(&self) -> Result<Vec<String>> {
        if matches!(self.format, Format::LtoIr | Format::Spirv | Format::Unknown) {
            return Ok(Vec::new());
        }
        let mut kernels = self.with_contents(|contents| bare::kernels(self.format, contents))?;
        kernels.sort();
        kernels.dedup();
        Ok(kernels)
    }

    /// Whether this is a cubin with no function or variable, as nvcc adds one to every program.
    pub fn is_blank(&self) -> Result<bool> {
        Ok(self.format == Format::Cubin && self.with_contents(bare::is_blank_cubin)?)
    }

    fn with_contents<T>(&self, read: impl FnOnce(Region) -> Result<T>) -> Result<T> {
        match self.source {
            Source::Plain(region) => read(region),
            Source::Fatbin(entry) if self.compression.is_none() => read(entry.stored()),
            _ => read(Region::new(&self.contents()?))
                .map_err(|error| error.in_data_decoded_from(self.offset)),
        }
    }
}
