//! ELF files of either class and byte order, as far as device code needs them.

mod draft;
mod embed;
mod symbol;
mod write;

pub(crate) use draft::Draft;
pub use embed::replace_placeholder;
pub use symbol::Symbol;

use object::Endianness;
use object::elf::{self as abi, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};

use crate::region::Allowance;
use crate::{Region, Result};

/// The first bytes of an ELF file.
pub const MAGIC: &[u8] = b"\x7fELF";

pub(crate) const EM_CUDA: u16 = 190;
/// The start of the section name of each entry of a bundle in object form.
pub(crate) const BUNDLE_SECTION_PREFIX: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const SHT_LLVM_OFFLOADING: u32 = 0x6fff_4c0b;

/// An ELF file's header and sections.
#[derive(Clone, Debug)]
pub struct Elf<'a> {
    pub(crate) file: Region<'a>,
    machine: u16,
    pub(crate) flags: u32,
    relocatable: bool,
    is_64_bit: bool,
    endian: Endianness,
    /// Where the headers and segments end.
    segments_end: u64,
    names_index: usize,
    sections: Vec<Section<'a>>,
}

/// A section.
#[derive(Clone, Copy, Debug)]
pub struct Section<'a> {
    pub(crate) name: Region<'a>,
    data: Region<'a>,
    header: Header,
}

#[derive(Clone, Copy, Debug, Default)]
struct Header {
    name: u32,
    kind: u32,
    flags: u64,
    address: u64,
    offset: u64,
    size: u64,
    link: u32,
    info: u32,
    alignment: u64,
    entry_size: u64,
}

/// The kinds of section that hold device code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceSection {
    /// `.llvm.offloading` or another section of its type, for [`crate::offload_binary::read`].
    OffloadBinaries,
    /// `.hip_fatbin`, for [`crate::bundle::walk`].
    Bundles,
    /// One entry of a bundle in object form, for [`crate::bundle::read_object`].
    BundleEntry,
    /// `.nv_fatbin`: NVIDIA fatbins that are ready to load.
    Fatbins,
    /// `__nv_relfatbin`: NVIDIA fatbins that await a device link.
    RelocatableFatbins,
}

impl<'a> Elf<'a> {
    /// Reads the header and the section table.
    pub fn parse(file: Region<'a>) -> Result<Self> {
        if !file.bytes().starts_with(MAGIC) {
            return Err(file.error(0, "expected an ELF file"));
        }
        match file.bytes().get(4) {
            Some(1) => Self::parse_as::<FileHeader32<Endianness>>(file),
            _ => Self::parse_as::<FileHeader64<Endianness>>(file),
        }
    }

    fn parse_as<H: FileHeader<Endian = Endianness>>(file: Region<'a>) -> Result<Self> {
        let bytes = file.bytes();
        let at =
            |offset: u64| move |error| file.error(offset, format_args!("damaged ELF: {error}"));
        let header = H::parse(bytes).map_err(at(0))?;
        let endian = header.endian().map_err(at(0))?;
        let (segments_at, table_at) =
            (header.e_phoff(endian).into(), header.e_shoff(endian).into());
        let segments = header.program_headers(endian, bytes).map_err(at(segments_at))?;
        let table = header.section_headers(endian, bytes).map_err(at(table_at))?;
        let ranges = segments.iter().map(|segment| segment.file_range(endian));
        let ranges = ranges.chain([(segments_at, size_of_val(segments) as u64)]);
        let ends = ranges.filter(|&(_, size)| size > 0).map(|(at, size)| at.saturating_add(size));
        let mut elf = Self {
            file,
            machine: header.e_machine(endian).0,
            flags: header.e_flags(endian).0,
            relocatable: header.e_type(endian) == abi::ET_REL,
            is_64_bit: header.is_type_64(),
            endian,
            segments_end: ends.fold(size_of::<H>() as u64, u64::max),
            names_index: 0,
            sections: Vec::new(),
        };
        if !table.is_empty() {
            elf.names_index = header.shstrndx(endian, bytes).map_err(at(0))? as usize;
            elf.read_sections(table.iter().map(|section| Header::of(section, endian)).collect())?;
        }
        Ok(elf)
    }

    fn read_sections(&mut self, headers: Vec<Header>) -> Result<()> {
        let file = self.file;
        let names = headers.get(self.names_index);
        let names = names.ok_or_else(|| file.error(0, "damaged ELF: no section names"))?;
        let names = file.part(names.offset, names.size, "ELF section names")?;
        let mut allowance = Allowance::of(file);
        for header in headers {
            let name = allowance.spend(names.c_string(header.name.into())?)?;
            let data = file.part(header.offset, header.size, "ELF section");
            let data = match abi::SectionType(header.kind) {
                abi::SHT_NULL | abi::SHT_NOBITS => Region::default(),
                // Some of NVIDIA's own section types have, like `.bss`, only a size.
                kind if self.machine == EM_CUDA && kind.is_proc() => data.unwrap_or_default(),
                _ => allowance.spend(data?)?,
            };
            self.sections.push(Section { name, data, header });
        }
        Ok(())
    }

    /// Whether this is an object file rather than a linked one.
    pub fn is_relocatable(&self) -> bool {
        self.relocatable
    }

    /// All sections, by index.
    pub fn sections(&self) -> &[Section<'a>] {
        &self.sections
    }

    /// The contents of the sections of one kind.
    pub fn device_sections(&self, kind: DeviceSection) -> impl Iterator<Item = Region<'a>> {
        let sections = self.sections.iter().filter(move |section| section.holds() == Some(kind));
        sections.map(Section::data)
    }

    fn index_of(&self, kind: abi::SectionType) -> Option<usize> {
        self.sections.iter().position(|section| section.header.kind == kind.0)
    }
}

impl Header {
    fn of<S: SectionHeader>(section: &S, endian: S::Endian) -> Self {
        Self {
            name: section.sh_name(endian),
            kind: section.sh_type(endian).0,
            flags: section.sh_flags(endian).0,
            address: section.sh_addr(endian).into(),
            offset: section.sh_offset(endian).into(),
            size: section.sh_size(endian).into(),
            link: section.sh_link(endian),
            info: section.sh_info(endian),
            alignment: section.sh_addralign(endian).into(),
            entry_size: section.sh_entsize(endian).into(),
        }
    }
}

impl<'a> Section<'a> {
    /// The name.
    pub fn name(&self) -> &'a [u8] {
        self.name.bytes()
    }

    /// The contents, which are empty for a section like `.bss`.
    pub fn data(&self) -> Region<'a> {
        self.data
    }

    /// Where it is loaded, or 0 if it is not.
    pub(crate) fn address(&self) -> u64 {
        self.header.address
    }

    /// The kind of device code in this section, if any.
    pub fn holds(&self) -> Option<DeviceSection> {
        match self.name() {
            _ if self.header.kind == SHT_LLVM_OFFLOADING => Some(DeviceSection::OffloadBinaries),
            name => DeviceSection::named(name),
        }
    }
}

impl DeviceSection {
    pub(crate) fn named(name: &[u8]) -> Option<Self> {
        match name {
            b".hip_fatbin" => Some(Self::Bundles),
            b".nv_fatbin" => Some(Self::Fatbins),
            b"__nv_relfatbin" => Some(Self::RelocatableFatbins),
            b".llvm.offloading" | b".llvm.offloading.relocatable" => Some(Self::OffloadBinaries),
            _ => name.starts_with(BUNDLE_SECTION_PREFIX).then_some(Self::BundleEntry),
        }
    }
}
