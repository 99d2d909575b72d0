//! Lays out and writes a changed ELF file, to the byte as LLVM's assembler or `llvm-objcopy` would.

use std::collections::BTreeSet;
use std::io::{self, Write};

use object::{Endian, Endianness, elf as abi};

use super::draft::{Draft, DraftSection};
use super::{Elf, Header};
use crate::string_table::StringTable;
use crate::{Result, pad};

/// The first section number that does not fit the 16-bit fields.
const FIRST_LONG_INDEX: usize = 0xff00;

impl Draft<'_> {
    /// Lays the file out as LLVM's assembler does. The section names must be unchanged.
    pub(super) fn write_as_assembler(mut self, out: &mut dyn Write) -> io::Result<()> {
        let elf = self.elf;
        // Where two sections share an offset, the empty one was written first.
        let order = self.order(|section| (section.header.offset, !section.data.is_empty()));
        self.encode_symbols();
        self.write(out, &order, |section| unpacked_alignment(elf, section))
    }

    /// Lays the file out as `llvm-objcopy` does, which rebuilds the string tables.
    pub(crate) fn write_as_objcopy(mut self, out: &mut dyn Write) -> io::Result<()> {
        let order = self.order(|section| section.header.offset);
        self.localize_groups();
        let symbol_table = self.index_of(abi::SHT_SYMTAB).map(|index| &self.sections[index]);
        let symbol_names = symbol_table.map(|table| table.header.link as usize);
        for index in BTreeSet::from_iter(symbol_names.into_iter().chain([self.names_index])) {
            self.rebuild_names(index, symbol_names == Some(index))?;
        }
        self.encode_symbols();
        self.write(out, &order, |section| section.header.alignment)
    }

    fn order<K: Ord>(&self, key: impl Fn(&DraftSection) -> K) -> Vec<usize> {
        let mut order: Vec<usize> = (1..self.sections.len()).collect();
        order.sort_by_key(|&index| key(&self.sections[index]));
        order
    }

    /// As `llvm-objcopy` does, clears `GRP_COMDAT` on a group whose signature symbol is local, such
    /// as that of a class's constructors. Its symbols are weak, so programs behave the same.
    fn localize_groups(&mut self) {
        let endian = self.elf.endian;
        for group in self.sections.iter_mut().filter(|section| section.is(abi::SHT_GROUP)) {
            if self.symbols.get(group.header.info as usize).is_some_and(|name| !name.is_global())
                && let Some(flags) = group.data.to_mut().first_chunk_mut()
            {
                *flags = endian.write_u32(endian.read_u32(*flags) & !abi::GRP_COMDAT.0);
            }
        }
    }

    /// LLVM's objects keep section and symbol names in one table.
    fn rebuild_names(&mut self, index: usize, has_symbols: bool) -> Result<()> {
        let sections = if index == self.names_index { &mut self.sections[..] } else { &mut [] };
        let symbols = if has_symbols { &mut self.symbols[..] } else { &mut [] };
        let names = sections.iter().map(|section| section.name);
        let names: Vec<_> = names.chain(symbols.iter().map(|symbol| symbol.name)).collect();
        let table = StringTable::of(&names);
        if u32::try_from(table.bytes.len()).is_err() {
            return Err(self.elf.file.error(0, "the names do not fit an ELF string table"));
        }
        let fields = sections.iter_mut().map(|section| &mut section.header.name);
        let fields = fields.chain(symbols.iter_mut().map(|symbol| &mut symbol.name_offset));
        fields.zip(table.offsets).for_each(|(field, offset)| *field = offset as u32);
        self.sections[index].set_data(table.bytes);
        Ok(())
    }

    fn encode_symbols(&mut self) {
        let Some(index) = self.index_of(abi::SHT_SYMTAB) else { return };
        let (mut table, mut long_indices) = (Encoder::new(self.elf), Encoder::new(self.elf));
        for symbol in &self.symbols {
            let (words, bytes) = ([symbol.value, symbol.size], [symbol.info, symbol.other]);
            table.u32(symbol.name_offset);
            if self.elf.is_64_bit {
                table.bytes(&bytes).u16(symbol.short_index).words(&words);
            } else {
                table.words(&words).bytes(&bytes).u16(symbol.short_index);
            }
            let is_long = symbol.short_index == abi::SHN_XINDEX.0;
            long_indices.u32(symbol.section.filter(|_| is_long).unwrap_or(0));
        }
        self.sections[index].set_data(table.bytes);
        if let Some(index) = self.index_of(abi::SHT_SYMTAB_SHNDX) {
            self.sections[index].set_data(long_indices.bytes);
        }
    }

    fn write(
        mut self,
        out: &mut dyn Write,
        order: &[usize],
        alignment: impl Fn(&DraftSection) -> u64,
    ) -> io::Result<()> {
        // What a linked file's segments cover stays where it is.
        let fixed = self.elf.file.part(0, self.elf.segments_end, "ELF segment")?;
        let is_loaded = |section: &DraftSection| section.header.flags & abi::SHF_ALLOC.0 != 0;
        let mut order = order.to_vec();
        order.retain(|&index| self.elf.relocatable || !is_loaded(&self.sections[index]));
        let mut end = fixed.size();
        let mut padding_left = MOST_PADDING + self.elf.file.size();
        for &index in &order {
            let section = &mut self.sections[index];
            let offset = end.checked_next_multiple_of(alignment(section).max(1));
            let left = offset.and_then(|offset| padding_left.checked_sub(offset - end));
            let (offset, left) = offset.zip(left).ok_or_else(|| fixed.error(0, OVERALIGNED))?;
            (section.header.offset, padding_left) = (offset, left);
            end = offset + section.data.len() as u64;
        }
        let table_offset = end.next_multiple_of(if self.elf.is_64_bit { 8 } else { 4 });
        if !self.elf.is_64_bit && u32::try_from(table_offset).is_err() {
            return Err(fixed.error(0, "the result does not fit a 32-bit ELF file").into());
        }

        let header = self.file_header(table_offset);
        out.write_all(&header)?;
        out.write_all(fixed.after(header.len() as u64).bytes())?;
        let mut end = fixed.size();
        for section in order.iter().map(|&index| &self.sections[index]) {
            pad(out, section.header.offset - end)?;
            out.write_all(&section.data)?;
            end = section.header.offset + section.data.len() as u64;
        }
        pad(out, table_offset - end)?;
        let mut table = Encoder::new(self.elf);
        self.sections.iter().for_each(|section| table.section(&section.header));
        out.write_all(&table.bytes)
    }

    /// Also fills in the null section, which holds the numbers that do not fit the header.
    fn file_header(&mut self, table_offset: u64) -> Vec<u8> {
        let (count, names) = (self.sections.len(), self.names_index);
        let null = &mut self.sections[0].header;
        null.size = if count < FIRST_LONG_INDEX { 0 } else { count as u64 };
        null.link = if names < FIRST_LONG_INDEX { 0 } else { names as u32 };
        let (old, word) = (self.elf.file.bytes(), if self.elf.is_64_bit { 8 } else { 4 });
        let (offset_field, after) = (24 + 2 * word, 24 + 3 * word);
        let mut header = Encoder::new(self.elf);
        header.bytes(&old[..offset_field]).words(&[table_offset]).bytes(&old[after..after + 12]);
        header.u16(if null.size == 0 { count as u16 } else { 0 });
        header.u16(if null.link == 0 { names as u16 } else { abi::SHN_XINDEX.0 });
        header.bytes
    }
}

/// The limit on the padding in the output, beyond the input's size. It stops a corrupt alignment
/// from making a huge file, but allows many sections aligned to 2 MiB.
const MOST_PADDING: u64 = 256 << 20;
const OVERALIGNED: &str = "damaged ELF: its sections ask for too much alignment";

/// The alignment of a section before compression. LLVM's assembler places a section by that, and
/// only then compresses it and raises `sh_addralign`.
fn unpacked_alignment(elf: &Elf, section: &DraftSection) -> u64 {
    let data = &section.data;
    let stored = match section.header.flags & abi::SHF_COMPRESSED.0 {
        0 => None,
        _ if elf.is_64_bit => data.as_chunks().0.get(2).map(|&word| elf.endian.read_u64(word)),
        _ => data.as_chunks().0.get(2).map(|&word| elf.endian.read_u32(word).into()),
    };
    stored.unwrap_or(section.header.alignment)
}

/// Appends fields in a file's class and byte order.
struct Encoder {
    bytes: Vec<u8>,
    is_64_bit: bool,
    endian: Endianness,
}

impl Encoder {
    fn new(elf: &Elf) -> Self {
        Self { bytes: Vec::new(), is_64_bit: elf.is_64_bit, endian: elf.endian }
    }

    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.extend_from_slice(bytes);
        self
    }

    fn u16(&mut self, value: u16) -> &mut Self {
        self.bytes(&self.endian.write_u16(value))
    }

    fn u32(&mut self, value: u32) -> &mut Self {
        self.bytes(&self.endian.write_u32(value))
    }

    fn words(&mut self, values: &[u64]) -> &mut Self {
        for &value in values {
            match self.is_64_bit {
                true => self.bytes(&self.endian.write_u64(value)),
                false => self.u32(value as u32),
            };
        }
        self
    }

    fn section(&mut self, header: &Header) {
        self.u32(header.name).u32(header.kind);
        self.words(&[header.flags, header.address, header.offset, header.size]);
        self.u32(header.link).u32(header.info).words(&[header.alignment, header.entry_size]);
    }
}
