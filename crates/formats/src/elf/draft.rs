//! An ELF file being changed: sections added, removed or replaced.

use std::borrow::Cow;

use object::{Endian, elf as abi};

use super::{Elf, Header, Symbol};
use crate::Result;

pub(crate) struct Draft<'a> {
    pub(super) elf: &'a Elf<'a>,
    pub(super) sections: Vec<DraftSection<'a>>,
    /// The contents of `.symtab`.
    pub(super) symbols: Vec<Symbol<'a>>,
    pub(super) names_index: usize,
}

pub(super) struct DraftSection<'a> {
    pub(super) name: &'a [u8],
    /// Its offset is the old one until the file is laid out.
    pub(super) header: Header,
    pub(super) data: Cow<'a, [u8]>,
}

impl<'a> DraftSection<'a> {
    pub(super) fn is(&self, kind: abi::SectionType) -> bool {
        self.header.kind == kind.0
    }

    pub(super) fn set_data(&mut self, data: impl Into<Cow<'a, [u8]>>) {
        self.data = data.into();
        self.header.size = self.data.len() as u64;
    }
}

impl<'a> Draft<'a> {
    pub(crate) fn of(elf: &'a Elf<'a>) -> Result<Self> {
        if elf.names_index == 0 {
            return Err(elf.file.error(0, "the ELF file has no section table"));
        }
        let sections = elf.sections.iter().map(|section| DraftSection {
            name: section.name(),
            header: section.header,
            data: section.data.bytes().into(),
        });
        let symbols = match elf.index_of(abi::SHT_SYMTAB) {
            Some(_) => elf.symbols()?,
            None => Vec::new(),
        };
        Ok(Self { elf, sections: sections.collect(), symbols, names_index: elf.names_index })
    }

    pub(super) fn index_of(&self, kind: abi::SectionType) -> Option<usize> {
        self.sections.iter().position(|section| section.is(kind))
    }

    /// Appends a section that linkers leave out of programs.
    pub(crate) fn add_excluded_section(&mut self, name: &'a [u8], data: &'a [u8]) {
        let header = Header {
            kind: abi::SHT_PROGBITS.0,
            flags: abi::SHF_EXCLUDE.0,
            offset: u64::MAX,
            size: data.len() as u64,
            alignment: 1,
            ..Header::default()
        };
        self.sections.push(DraftSection { name, header, data: data.into() });
    }

    /// Removes sections that no code refers to, and renumbers the others.
    pub(crate) fn remove_sections(&mut self, unwanted: impl Fn(&[u8]) -> bool) -> Result<()> {
        let mut kept = 0..;
        let numbers = self.sections.iter().enumerate().map(|(index, section)| {
            if index > 0 && unwanted(section.name) { None } else { kept.next() }
        });
        let numbers: Vec<Option<u32>> = numbers.collect();
        let renumber = |old: u32| numbers.get(old as usize).copied().flatten();
        let names_index = renumber(self.names_index as u32);
        let no_names = || self.elf.file.error(0, "damaged ELF: no section names");
        self.names_index = names_index.ok_or_else(no_names)? as usize;
        let mut new_numbers = numbers.iter();
        self.sections.retain(|_| new_numbers.next().is_some_and(Option::is_some));
        for section in &mut self.sections[1..] {
            section.renumber(renumber, self.elf.endian);
        }
        for symbol in &mut self.symbols {
            if let Some(old) = symbol.section {
                symbol.move_to(renumber(old));
            }
        }
        Ok(())
    }
}

impl DraftSection<'_> {
    fn renumber(&mut self, renumber: impl Fn(u32) -> Option<u32>, endian: impl Endian) {
        self.header.link = renumber(self.header.link).unwrap_or(0);
        let info_is_a_section = self.header.flags & abi::SHF_INFO_LINK.0 != 0;
        if info_is_a_section || self.is(abi::SHT_REL) || self.is(abi::SHT_RELA) {
            self.header.info = renumber(self.header.info).unwrap_or(0);
        }
        if let (true, [flags, members @ ..]) = (self.is(abi::SHT_GROUP), self.data.as_chunks().0) {
            let members = members.iter().filter_map(|&old| renumber(endian.read_u32(old)));
            let words = [*flags].into_iter().chain(members.map(|new| endian.write_u32(new)));
            self.set_data(words.flatten().collect::<Vec<u8>>());
        }
    }
}

impl Symbol<'_> {
    /// Sets the symbol's section. If the section was removed, the symbol becomes local and
    /// absolute, so that the other symbols keep their indices.
    fn move_to(&mut self, section: Option<u32>) {
        self.section = section;
        self.short_index = match section {
            Some(index @ ..0xff00) => index as u16,
            Some(_) => abi::SHN_XINDEX.0,
            None => {
                self.info &= 0xf0;
                abi::SHN_ABS.0
            }
        };
    }
}
