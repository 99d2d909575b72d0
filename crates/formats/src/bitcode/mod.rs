//! LLVM bitcode, as far as device code needs it: the images that an `-flto` host object embeds, and
//! a module's symbols, target and kernels. Function bodies are skipped.

mod kernels;
#[doc(hidden)]
pub mod stream;

use std::collections::BTreeMap;

use stream::{Block, BlockInfo, Item, Record};

use crate::elf::DeviceSection;
use crate::region::Allowance;
use crate::{Region, Result};

const MAGIC: &[u8] = b"BC\xc0\xde";
const WRAPPER_MAGIC: &[u8] = b"\xde\xc0\x17\x0b";

mod block {
    pub(super) const INFO: u64 = 0;
    pub(super) const MODULE: u64 = 8;
    pub(super) const ATTRIBUTES: u64 = 10;
    pub(super) const CONSTANTS: u64 = 11;
    pub(super) const METADATA: u64 = 15;
    pub(super) const METADATA_KINDS: u64 = 22;
    pub(super) const NAMES: u64 = 23;
}

mod code {
    // In a module.
    pub(super) const TRIPLE: u64 = 2;
    pub(super) const SECTION_NAME: u64 = 5;
    pub(super) const VARIABLE: u64 = 7;
    pub(super) const FUNCTION: u64 = 8;
    pub(super) const ALIAS: u64 = 14;
    pub(super) const IFUNC: u64 = 15;
    // Among constants.
    pub(super) const SET_TYPE: u64 = 1;
    pub(super) const STRING: u64 = 8;
    pub(super) const C_STRING: u64 = 9;
}

/// Whether `bytes` start like bitcode.
pub fn is_bitcode(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) || bytes.starts_with(WRAPPER_MAGIC)
}

/// One module's global values.
#[derive(Clone, Debug, Default)]
pub struct Module<'a> {
    triple: String,
    /// In the order in which LLVM numbers values.
    symbols: Vec<Symbol<'a>>,
    sections: Vec<Option<DeviceSection>>,
    /// The value numbers of the constants that fill device sections.
    embedded: BTreeMap<u64, DeviceSection>,
    info: BlockInfo,
    blocks: Vec<Block<'a>>,
}

/// A global variable, function or alias.
#[derive(Clone, Copy, Debug)]
pub struct Symbol<'a> {
    name: &'a [u8],
    code: u64,
    linkage: u64,
    has_body: bool,
    is_writable: bool,
    calling_convention: Option<u64>,
}

/// What will be a device section once the module is compiled.
#[derive(Clone, Debug)]
pub struct Embedded {
    /// The kind of section.
    pub kind: DeviceSection,
    /// Its contents.
    pub bytes: Vec<u8>,
    /// The offset of the block that it was decoded from, for [`crate::Error::in_data_decoded_from`].
    pub offset: u64,
}

/// The modules of a bitcode file. A split ThinLTO object has two, and joined files have more.
pub fn read(file: Region<'_>) -> Result<Vec<Module<'_>>> {
    let mut file = file;
    if file.bytes().starts_with(WRAPPER_MAGIC) {
        let header = file.part(0, 20, "bitcode wrapper")?;
        file = file.part(header.field(8, 4), header.field(12, 4), "bitcode")?;
    }
    if !file.bytes().starts_with(MAGIC) {
        return Err(file.error(0, "expected bitcode"));
    }
    // A module's names are in the next table after it.
    let (mut modules, mut names, mut allowance) = (Vec::new(), None, Allowance::of(file));
    for block in stream::top_level(file)?.into_iter().rev() {
        if block.id == block::NAMES {
            block.records(&BlockInfo::default(), |record| {
                names = Some(record.blob);
                Ok(())
            })?;
        } else if block.id == block::MODULE {
            let no_names = || file.error(file.size(), "truncated bitcode: no string table");
            modules.push(Module::read(block, names.ok_or_else(no_names)?, &mut allowance)?);
        }
    }
    if modules.is_empty() {
        return Err(file.error(file.size(), "truncated bitcode: no module"));
    }
    modules.reverse();
    Ok(modules)
}

/// The device sections of all the modules in an `-flto` host object.
pub fn device_sections(file: Region) -> Result<Vec<Embedded>> {
    let mut sections = Vec::new();
    for module in read(file)? {
        module.add_device_sections(&mut sections)?;
    }
    Ok(sections)
}

impl<'a> Module<'a> {
    fn read(block: Block<'a>, names: Region<'a>, allowance: &mut Allowance) -> Result<Self> {
        let mut module = Self::default();
        block.read(&BlockInfo::default(), |item| {
            match item {
                Item::Block(inner) if inner.id == block::INFO => module.info = inner.read_info()?,
                Item::Block(inner) => module.blocks.push(inner),
                Item::Record(record) => module.add(record, names, allowance)?,
            }
            Ok(())
        })?;
        Ok(module)
    }

    fn add(&mut self, record: Record, names: Region<'a>, allowance: &mut Allowance) -> Result<()> {
        match record.code {
            code::TRIPLE => self.triple = String::from_utf8_lossy(&record.into_bytes()).into(),
            code::SECTION_NAME => self.sections.push(DeviceSection::named(&record.into_bytes())),
            code @ (code::VARIABLE | code::FUNCTION | code::ALIAS | code::IFUNC) => {
                let name = names.part(record.number(0), record.number(1), "bitcode symbol name")?;
                self.symbols.push(Symbol {
                    name: allowance.spend(name)?.bytes(),
                    code,
                    linkage: record.number(5),
                    has_body: match code {
                        code::VARIABLE => record.number(4) != 0,
                        code::FUNCTION => record.number(4) == 0,
                        _ => true,
                    },
                    is_writable: code == code::VARIABLE && record.number(3) & 1 == 0,
                    calling_convention: (code == code::FUNCTION).then(|| record.number(3)),
                });
                // A variable's initializer and section are numbered from 1.
                let section = self.sections.get((record.number(7) as usize).wrapping_sub(1));
                if let (code::VARIABLE, value @ 1.., Some(&Some(kind))) =
                    (code, record.number(4), section)
                {
                    self.embedded.insert(value - 1, kind);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn blocks(&self, id: u64) -> impl Iterator<Item = Block<'a>> {
        self.blocks.iter().copied().filter(move |block| block.id == id)
    }

    fn add_device_sections(&self, sections: &mut Vec<Embedded>) -> Result<()> {
        let mut value = self.symbols.len() as u64;
        for block in self.blocks(block::CONSTANTS).filter(|_| !self.embedded.is_empty()) {
            block.records(&self.info, |record| {
                let (code, kind) = (record.code, self.embedded.get(&value));
                value += u64::from(code != code::SET_TYPE);
                if let (code::STRING | code::C_STRING, Some(&kind)) = (code, kind) {
                    let mut bytes = record.into_bytes();
                    bytes.extend((code == code::C_STRING).then_some(0));
                    sections.push(Embedded { kind, bytes, offset: block.body.offset() });
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Whether an instruction, such as inline assembly, carries its offset in the source.
    #[doc(hidden)]
    pub fn has_source_offsets(&self) -> Result<bool> {
        let mut is_listed = false;
        for block in self.blocks(block::METADATA_KINDS) {
            // Each is a number and a name. LLVM lists this one only once it has been used.
            block.records(&self.info, |record| {
                is_listed |= record.into_bytes().get(1..) == Some(b"srcloc");
                Ok(())
            })?;
        }
        Ok(is_listed)
    }

    /// The symbols of the variables that are not constant.
    #[doc(hidden)]
    pub fn writable_variables(&self) -> impl Iterator<Item = &'a [u8]> {
        self.symbols().filter(|symbol| symbol.is_writable).map(|symbol| symbol.name())
    }

    /// The target triple.
    pub fn triple(&self) -> &str {
        &self.triple
    }

    /// The symbols, in the order of LLVM's symbol tables. Those of inline assembly are not known.
    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'a>> {
        let of = |code| self.symbols.iter().copied().filter(move |symbol| symbol.code == code);
        let all =
            [code::FUNCTION, code::VARIABLE, code::ALIAS, code::IFUNC].into_iter().flat_map(of);
        all.filter(|symbol| !symbol.name.starts_with(b"llvm."))
    }
}

impl<'a> Symbol<'a> {
    /// The name.
    pub fn name(&self) -> &'a [u8] {
        self.name.strip_prefix(b"\x01").unwrap_or(self.name)
    }

    /// Whether it is a global variable.
    #[doc(hidden)]
    pub fn is_variable(&self) -> bool {
        self.code == code::VARIABLE
    }

    /// Whether this module defines the symbol.
    pub fn is_defined(&self) -> bool {
        const AVAILABLE_EXTERNALLY: u64 = 12;
        self.has_body && self.linkage != AVAILABLE_EXTERNALLY
    }

    /// Whether other modules can see the symbol: its linkage is neither internal nor private.
    pub fn is_global(&self) -> bool {
        !matches!(self.linkage, 3 | 9)
    }

    /// Whether the linkage is one of the weak or link-once ones.
    pub fn is_weak(&self) -> bool {
        matches!(self.linkage, 7 | 16..=19)
    }
}
