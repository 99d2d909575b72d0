//! The symbols of host and device objects, whether ELF or bitcode.

use offcc_formats::elf::{self, Elf};
use offcc_formats::{Region, Result, bitcode};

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

/// Empty for a file that cannot be read, which is its linker's to report.
pub(crate) fn read(file: &[u8]) -> Vec<Symbol<'_>> {
    let read = if file.starts_with(elf::MAGIC) { of_elf } else { of_bitcode };
    read(Region::new(file)).unwrap_or_default()
}

fn of_elf(file: Region<'_>) -> Result<Vec<Symbol<'_>>> {
    let symbols = Elf::parse(file)?.symbols()?.into_iter().map(|symbol| Symbol {
        // Without the version, as in `memcpy@@GLIBC_2.14`.
        name: symbol.name().split(|&byte| byte == b'@').next().unwrap_or_default(),
        global: symbol.is_global(),
        defined: symbol.is_defined(),
        weak: symbol.is_weak(),
    });
    Ok(symbols.collect())
}

fn of_bitcode(file: Region<'_>) -> Result<Vec<Symbol<'_>>> {
    let modules = bitcode::read(file)?;
    let symbols = modules.iter().flat_map(bitcode::Module::symbols).map(|symbol| Symbol {
        name: symbol.name(),
        global: symbol.is_global(),
        defined: symbol.is_defined(),
        weak: symbol.is_weak(),
    });
    Ok(symbols.collect())
}
