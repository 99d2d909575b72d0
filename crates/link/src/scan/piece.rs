//! The device code in one object, in whichever container Clang put it.

use std::cell::OnceCell;

use anyhow::{Context, Result, bail};
use memchr::memmem;
use offcc_formats::bundle::{self, Compressed, EntryId};
use offcc_formats::elf::{self, DeviceSection, Elf};
use offcc_formats::offload_binary::{self, OffloadKind};
use offcc_formats::{Region, TargetId, bitcode};

use super::symbols::{self, Symbol};
use super::{Store, merged};
use crate::target::Target;

/// The runtime that loads an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Cuda,
    Hip,
    OpenMp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scheme {
    /// The object registers its own symbols, and needs the link to define where the image is.
    Bundle,
    /// The object lists its symbols as offload entries, which the link registers.
    Package,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Elf,
    Bitcode,
    Assembly,
}

/// One translation unit's code for one target.
pub(crate) struct Piece<'a> {
    /// `None` for a library that serves any runtime.
    pub kind: Option<Kind>,
    pub scheme: Scheme,
    pub target: Target,
    pub format: Format,
    /// LLVM target features, such as `+ptx85`.
    pub features: &'a str,
    pub bytes: &'a [u8],
    symbols: OnceCell<Vec<Symbol<'a>>>,
}

impl<'a> Piece<'a> {
    pub(crate) fn new(kind: Option<Kind>, scheme: Scheme, target: Target, bytes: &'a [u8]) -> Self {
        let format = match bytes {
            _ if bytes.starts_with(elf::MAGIC) => Format::Elf,
            _ if bitcode::is_bitcode(bytes) => Format::Bitcode,
            _ => Format::Assembly,
        };
        Self { kind, scheme, target, format, features: "", bytes, symbols: OnceCell::new() }
    }

    pub(crate) fn symbols(&self) -> &[Symbol<'a>] {
        self.symbols.get_or_init(|| symbols::read(self.bytes).unwrap_or_default())
    }
}

/// What an object holds.
#[derive(Default)]
pub(crate) struct Contents<'a> {
    /// What the host linker can read.
    pub host: &'a [u8],
    /// Whether `host` is only part of the file, as in a bundle of `-flto` bitcode.
    pub host_is_wrapped: bool,
    pub pieces: Vec<Piece<'a>>,
    /// The kinds of device code that are linked already.
    pub finished: Vec<Kind>,
    pub is_shared_library: bool,
    pub damage: Option<anyhow::Error>,
}

impl<'a> Contents<'a> {
    pub(super) fn read(file: &'a [u8], store: &'a Store) -> Self {
        let mut contents = Self { host: file, ..Self::default() };
        contents.damage = contents.add_file(Region::new(file), store).err();
        contents
    }

    /// For an input of the device linker, which has no host part unless it has pieces too.
    pub(crate) fn take_as_device_code(&mut self, target: &Target) {
        if self.pieces.is_empty() && !self.is_shared_library {
            self.pieces.push(Piece::new(None, Scheme::Package, target.clone(), self.host));
        }
    }

    fn add_file(&mut self, file: Region<'a>, store: &'a Store) -> Result<()> {
        let bytes = file.bytes();
        if bytes.starts_with(offload_binary::MAGIC) {
            self.add_package(file)
        } else if bytes.starts_with(bundle::COMPRESSED_MAGIC) {
            self.add_binary_bundle(Region::new(store.keep(Compressed::read(file)?.decompress()?)))
        } else if bytes.starts_with(bundle::MAGIC) {
            self.add_binary_bundle(file)
        } else if bitcode::is_bitcode(bytes) {
            self.add_bitcode(file, store)
        } else {
            Elf::parse(file).map_or(Ok(()), |elf| self.add_elf(&elf))
        }
    }

    fn add_bitcode(&mut self, file: Region<'a>, store: &'a Store) -> Result<()> {
        // Parsing every `-flto` object would take time. Its symbol table spells out section names.
        let names: [&[u8]; 3] = [b"llvm.embedded.object", b"__nv_relfatbin", b"_fatbin_wrapper"];
        if !names.iter().any(|name| memmem::find(file.bytes(), name).is_some()) {
            return Ok(());
        }
        for section in bitcode::device_sections(file)? {
            self.add_section(section.kind, Region::new(store.keep(section.bytes)))?;
        }
        Ok(())
    }

    fn add_elf(&mut self, elf: &Elf<'a>) -> Result<()> {
        self.is_shared_library = !elf.is_relocatable();
        if self.is_shared_library {
            return Ok(());
        }
        // A relocatable link leaves its finished OpenMP images under a name of their own.
        for section in elf.sections().iter().filter(|it| !it.name().ends_with(b".relocatable")) {
            section.holds().map_or(Ok(()), |kind| self.add_section(kind, section.data()))?;
        }
        bundle::read_object(elf)?.iter().try_for_each(|entry| self.add_bundled(entry))
    }

    fn add_section(&mut self, kind: DeviceSection, data: Region<'a>) -> Result<()> {
        match kind {
            DeviceSection::OffloadBinaries => self.add_package(data)?,
            DeviceSection::Bundles => self.finished.push(Kind::Hip),
            DeviceSection::Fatbins => self.finished.push(Kind::Cuda),
            _ => {}
        }
        Ok(())
    }

    fn add_package(&mut self, package: Region<'a>) -> Result<()> {
        for entry in offload_binary::read(package)? {
            let kind = match entry.offload_kind {
                OffloadKind::Cuda => Some(Kind::Cuda),
                OffloadKind::Hip => Some(Kind::Hip),
                OffloadKind::OpenMp => Some(Kind::OpenMp),
                OffloadKind::Other(0) => None,
                _ => bail!("only CUDA, HIP and OpenMP code can be linked"),
            };
            let id = if entry.arch() == "generic" {
                TargetId::default()
            } else {
                entry.arch().parse()?
            };
            let target = Target::new(entry.triple(), id);
            let piece = Piece::new(kind, Scheme::Package, target, entry.image.bytes());
            self.pieces.push(Piece { features: entry.string("feature"), ..piece });
        }
        Ok(())
    }

    fn add_binary_bundle(&mut self, bundle: Region<'a>) -> Result<()> {
        let entries = bundle::read_binary(bundle)?;
        let host = entries.iter().find(|entry| entry.id.starts_with("host-"));
        (self.host, self.host_is_wrapped) =
            (host.map(|entry| entry.data.bytes()).unwrap_or_default(), true);
        entries.iter().try_for_each(|entry| self.add_bundled(entry))
    }

    fn add_bundled(&mut self, entry: &bundle::Entry<'a>) -> Result<()> {
        let id: EntryId = entry.id.parse()?;
        if id.is_host() || entry.data.size() == 0 {
            return Ok(());
        }
        let kind = id.is_hip().then_some(Kind::Hip);
        let kind = kind.with_context(|| format!("the bundle entry '{}' is not HIP's", entry.id))?;
        let target = Target::new(&id.triple(), id.target);
        let piece = |bytes| Piece::new(Some(kind), Scheme::Bundle, target.clone(), bytes);
        self.pieces.extend(merged::split(entry.data.bytes()).into_iter().map(piece));
        Ok(())
    }
}
