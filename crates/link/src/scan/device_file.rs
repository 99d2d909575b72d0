//! One translation unit's device code for one target.

use std::borrow::Cow;
use std::cell::OnceCell;

use anyhow::Result;
use offcc_formats::{bitcode, elf, fatbin};

use super::Store;
use super::symbols::{self, Symbol};
use crate::target::Target;

/// The runtime that loads an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Cuda,
    Hip,
    OpenMp,
}

/// Which of Clang's two offloading drivers compiled the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OffloadDriver {
    /// `--no-offload-new-driver`, or nvcc. The object registers its own symbols, and needs the link
    /// to define where the image is.
    Old,
    /// `--offload-new-driver`. The object lists its symbols as offload entries, which the link
    /// registers.
    New,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Elf,
    Bitcode,
    Assembly,
}

pub(crate) struct DeviceFile<'a> {
    /// `None` for a library that serves any runtime.
    pub(crate) kind: Option<Kind>,
    pub(crate) driver: OffloadDriver,
    pub(crate) target: Target,
    pub(crate) format: Format,
    /// LLVM target features, such as `+ptx85`.
    pub(crate) features: &'a str,
    pub(crate) size: u64,
    source: Source<'a>,
    symbols: OnceCell<Vec<Symbol<'a>>>,
}

enum Source<'a> {
    Plain(&'a [u8]),
    /// Decompressed on demand, since most images of a toolkit's library go unused.
    InFatbin(fatbin::Entry<'a>, &'a Store),
}

impl<'a> DeviceFile<'a> {
    pub(crate) fn new(
        kind: Option<Kind>,
        driver: OffloadDriver,
        target: Target,
        bytes: &'a [u8],
    ) -> Self {
        let format = match bytes {
            _ if bytes.starts_with(elf::MAGIC) => Format::Elf,
            _ if bitcode::is_bitcode(bytes) => Format::Bitcode,
            _ => Format::Assembly,
        };
        let (size, source) = (bytes.len() as u64, Source::Plain(bytes));
        Self { kind, driver, target, format, features: "", size, source, symbols: OnceCell::new() }
    }

    /// `None` for NVIDIA's LTO-IR, which only nvcc's own link can use.
    pub(super) fn in_fatbin(entry: fatbin::Entry<'a>, store: &'a Store) -> Option<Self> {
        let format = match entry.kind() {
            fatbin::Kind::Cubin => Format::Elf,
            fatbin::Kind::Ptx => Format::Assembly,
            _ => return None,
        };
        let target = Target::new("nvptx64-nvidia-cuda", entry.arch().parse().ok()?);
        let (size, source) = (entry.size(), Source::InFatbin(entry, store));
        Some(Self {
            format,
            size,
            source,
            ..Self::new(Some(Kind::Cuda), OffloadDriver::Old, target, &[])
        })
    }

    pub(crate) fn bytes(&self) -> Result<&'a [u8]> {
        Ok(match &self.source {
            Source::Plain(bytes) => bytes,
            Source::InFatbin(entry, store) => match entry.contents()? {
                Cow::Borrowed(bytes) => bytes,
                Cow::Owned(bytes) => store.keep(bytes),
            },
        })
    }

    /// Empty if the code is corrupt; the device linker will report that.
    pub(crate) fn symbols(&self) -> &[Symbol<'a>] {
        let read = if self.format == Format::Assembly { symbols::of_ptx } else { symbols::read };
        self.symbols.get_or_init(|| self.bytes().map(read).unwrap_or_default())
    }
}
