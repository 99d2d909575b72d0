//! The symbols of host and device objects, whether ELF or bitcode.

use offcc_formats::elf::{self, Elf};
use offcc_formats::{Region, bitcode};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Symbol<'a> {
    pub name: &'a [u8],
    pub global: bool,
    pub defined: bool,
    pub weak: bool,
}

impl Symbol<'_> {
    pub(crate) fn is_offered(&self) -> bool {
        self.global && self.defined
    }

    /// Whether a linker would take an archive member to define it.
    pub(crate) fn is_needed(&self) -> bool {
        self.global && !self.defined && !self.weak
    }
}

/// `None` for a file whose symbols only a linker or its plug-in can tell.
pub(crate) fn read(file: &[u8]) -> Option<Vec<Symbol<'_>>> {
    if !file.starts_with(elf::MAGIC) {
        let modules = bitcode::read(Region::new(file)).ok()?;
        let symbols = modules.iter().flat_map(bitcode::Module::symbols).map(|symbol| Symbol {
            name: symbol.name(),
            global: symbol.is_global(),
            defined: symbol.is_defined(),
            weak: symbol.is_weak(),
        });
        return Some(symbols.collect());
    }
    let symbols = Elf::parse(Region::new(file)).ok()?.symbols().ok()?;
    let symbols = symbols.iter().map(|symbol| {
        // Without the version, as in `memcpy@@GLIBC_2.14`.
        let name = symbol.name().split(|&byte| byte == b'@').next()?;
        // GCC keeps the symbols of an `-flto` object in a format of its own.
        (name != b"__gnu_lto_slim").then_some(Symbol {
            name,
            global: symbol.is_global(),
            defined: symbol.is_defined(),
            weak: symbol.is_weak(),
        })
    });
    symbols.collect()
}
