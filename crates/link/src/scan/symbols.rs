//! The symbols of host and device objects, whether ELF, bitcode or PTX.

use offcc_formats::elf::{self, Elf};
use offcc_formats::{Region, Result, bitcode};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Symbol<'a> {
    pub(crate) name: &'a [u8],
    pub(crate) global: bool,
    pub(crate) defined: bool,
    pub(crate) weak: bool,
}

impl Symbol<'_> {
    pub(crate) fn is_exported(&self) -> bool {
        self.global && self.defined
    }

    /// Whether a linker would take an archive member to define it.
    pub(crate) fn is_needed(&self) -> bool {
        self.global && !self.defined && !self.weak
    }
}

/// The name as in the source, or `name` itself if it is not a mangled C++ name.
pub(crate) fn demangled(name: &str) -> String {
    // Without the prefix, a C name such as `f` would be read as a type.
    let symbol = cpp_demangle::Symbol::new(name).ok().filter(|_| name.starts_with("_Z"));
    symbol.and_then(|symbol| symbol.demangle().ok()).unwrap_or_else(|| name.to_owned())
}

/// The symbols of an ELF or bitcode file. Empty if it cannot be parsed; the linker will report that.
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

/// Each global is declared on a line that starts with its linkage.
pub(crate) fn of_ptx(text: &[u8]) -> Vec<Symbol<'_>> {
    str::from_utf8(text).unwrap_or_default().lines().filter_map(ptx_declaration).collect()
}

/// As in `.extern .func (.param .b32 result) name (` or `.visible .global .align 4 .b8 name[8];`.
fn ptx_declaration(line: &str) -> Option<Symbol<'_>> {
    let (linkage, rest) = line.trim_start().split_once(char::is_whitespace)?;
    if !matches!(linkage, ".extern" | ".visible" | ".weak" | ".common") {
        return None;
    }
    let is_name =
        |word: &&str| word.starts_with(|it: char| it.is_alphabetic() || "_$".contains(it));
    // Parentheses do not nest here, so every other part lies outside them.
    let outside_parentheses = rest.split(['(', ')']).step_by(2);
    let name =
        outside_parentheses.flat_map(|part| part.split([' ', '\t', '[', ';'])).find(is_name)?;
    let (defined, weak) = (linkage != ".extern", linkage == ".weak");
    Some(Symbol { name: name.as_bytes(), global: true, defined, weak })
}
