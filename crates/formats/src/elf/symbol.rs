//! Symbol tables.

use object::read::elf::Sym;
use object::{Endianness, elf as abi};

use super::{Elf, Section};
use crate::Result;
use crate::region::Allowance;

/// An entry of the symbol table.
#[derive(Clone, Copy, Debug)]
pub struct Symbol<'a> {
    pub(super) name: &'a [u8],
    pub(super) name_offset: u32,
    pub(crate) info: u8,
    pub(crate) other: u8,
    pub(super) short_index: u16,
    /// The defining section, if there is a real one.
    pub(super) section: Option<u32>,
    pub(super) value: u64,
    pub(super) size: u64,
}

impl<'a> Elf<'a> {
    /// The symbol table, by index; the dynamic one if the file has been stripped.
    pub fn symbols(&self) -> Result<Vec<Symbol<'a>>> {
        let table = self.index_of(abi::SHT_SYMTAB).or_else(|| self.index_of(abi::SHT_DYNSYM));
        match table {
            None => Ok(Vec::new()),
            Some(table) if self.is_64_bit => self.symbols_as::<abi::Sym64<Endianness>>(table),
            Some(table) => self.symbols_as::<abi::Sym32<Endianness>>(table),
        }
    }

    fn symbols_as<S: Sym<Endian = Endianness>>(&self, table: usize) -> Result<Vec<Symbol<'a>>> {
        let (Section { data, header, .. }, endian) = (self.sections[table], self.endian);
        let damaged = || data.error(0, "damaged ELF symbol table");
        let symbols: &[S] = object::slice_from_all_bytes(data.bytes()).map_err(|()| damaged())?;
        let names = self.sections.get(header.link as usize).ok_or_else(damaged)?.data;
        let long = self.index_of(abi::SHT_SYMTAB_SHNDX).map(|index| self.sections[index].data);
        let long_indices: &[object::U32<Endianness>] =
            object::slice_from_all_bytes(long.unwrap_or_default().bytes()).unwrap_or_default();
        let mut allowance = Allowance::of(self.file);
        let read = |(index, symbol): (usize, &S)| {
            let section = match symbol.st_shndx(endian) {
                abi::SHN_XINDEX => Some(long_indices.get(index).ok_or_else(damaged)?.get(endian)),
                short => (1..0xff00).contains(&short.0).then_some(short.0.into()),
            };
            Ok(Symbol {
                name: allowance.spend(names.c_string(symbol.st_name(endian).into())?)?.bytes(),
                name_offset: symbol.st_name(endian),
                info: symbol.st_info().0,
                other: symbol.st_other().0,
                short_index: symbol.st_shndx(endian).0,
                section,
                value: symbol.st_value(endian).into(),
                size: symbol.st_size(endian).into(),
            })
        };
        symbols.iter().enumerate().map(read).collect()
    }
}

impl<'a> Symbol<'a> {
    /// The name.
    pub fn name(&self) -> &'a [u8] {
        self.name
    }

    /// Whether this file defines the symbol.
    pub fn is_defined(&self) -> bool {
        self.short_index != abi::SHN_UNDEF.0
    }

    /// Whether other files can see the symbol.
    pub fn is_global(&self) -> bool {
        self.info >> 4 != abi::STB_LOCAL.0
    }

    /// Whether the symbol is weak.
    pub fn is_weak(&self) -> bool {
        self.info >> 4 == abi::STB_WEAK.0
    }
}
