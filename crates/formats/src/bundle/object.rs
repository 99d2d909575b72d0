//! The object form: the host's ELF file, with a section for each entry that linkers leave out.

use std::io::{self, Write};

use super::{Entry, MAGIC};
use crate::Result;
use crate::elf::{Draft, Elf};

/// The entries in the sections of `elf`; none if it is a plain object. The host's payload is one
/// zero byte: use [`write_host_object`] to get the host object.
pub fn read_object<'a>(elf: &Elf<'a>) -> Result<Vec<Entry<'a>>> {
    let sections = elf.sections().iter().filter(|section| section.name().starts_with(MAGIC));
    let entries = sections.map(|section| {
        let id = section.name.after(MAGIC.len() as u64).text("bundle entry ID")?;
        Ok(Entry { id, data: section.data() })
    });
    entries.collect()
}

/// Writes `host` with a section for each ID and payload. The payload of an ID that starts with
/// `host-` is ignored, since the file itself is that.
pub fn write_object(out: &mut dyn Write, host: &Elf, entries: &[(&str, &[u8])]) -> io::Result<()> {
    let names: Vec<_> = entries.iter().map(|(id, _)| [MAGIC, id.as_bytes()].concat()).collect();
    let mut draft = Draft::of(host)?;
    for (name, &(id, data)) in names.iter().zip(entries) {
        draft.add_excluded_section(name, if id.starts_with("host-") { &[0] } else { data });
    }
    draft.write_as_objcopy(out)
}

/// Writes `bundle` without its entries' sections, which leaves the host's object.
pub fn write_host_object(out: &mut dyn Write, bundle: &Elf) -> io::Result<()> {
    let mut draft = Draft::of(bundle)?;
    draft.remove_sections(|name| name.starts_with(MAGIC))?;
    draft.write_as_objcopy(out)
}
