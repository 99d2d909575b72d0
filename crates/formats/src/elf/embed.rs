//! Puts a device image into a host object that was compiled before the image existed.

use std::io::{self, Write};

use memchr::memmem;

use super::{Draft, Elf};

/// Writes `host` with `image` as the contents of the device section that holds just `placeholder`.
///
/// The result is the object that Clang writes when it embeds `image` itself. An object without the
/// placeholder is copied. It is an error if the placeholder occurs in any other way, as when a
/// sanitizer has padded it or it is also in embedded bitcode.
pub fn replace_placeholder(
    out: &mut dyn Write,
    host: &Elf,
    placeholder: &[u8],
    image: &[u8],
) -> io::Result<()> {
    let file = host.file;
    if !host.relocatable {
        return Err(file.error(0, "not a relocatable object").into());
    }
    // Bitcode stores bytes at any bit offset, where a search cannot see them.
    let is_bitcode = |name: &[u8]| matches!(name, b".llvmbc" | b".llvm.lto");
    if let Some(section) = host.sections.iter().find(|section| is_bitcode(section.name())) {
        return Err(section.data.error(0, "the object also holds itself as bitcode").into());
    }
    let mut found = memmem::find_iter(file.bytes(), placeholder).map(|at| at as u64);
    let Some(at) = found.next() else { return out.write_all(file.bytes()) };
    if let Some(again) = found.next() {
        return Err(file.error(again, "the placeholder occurs more than once").into());
    }
    let sections = &host.sections;
    let index = sections.iter().position(|s| s.holds().is_some() && s.data.bytes() == placeholder);
    let shared = || file.error(at, "the placeholder does not have a device section to itself");
    let index = index.ok_or_else(shared)?;

    let mut draft = Draft::of(host)?;
    draft.sections[index].set_data(image);
    for symbol in draft.symbols.iter_mut().filter(|symbol| symbol.section == Some(index as u32)) {
        if (symbol.value, symbol.size) == (0, placeholder.len() as u64) {
            symbol.size = image.len() as u64;
        }
    }
    draft.write_as_assembler(out)
}
