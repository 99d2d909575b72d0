//! The text form: each payload between two comment lines.

use std::io::{self, Write};

use memchr::{memchr, memmem};

use super::Entry;
use crate::{Region, Result};

fn markers(comment: &str) -> [String; 2] {
    ["START", "END"].map(|edge| format!("\n{comment} __CLANG_OFFLOAD_BUNDLE____{edge}__ "))
}

/// The entries of a text bundle whose line comments start with `comment`. Other text has none.
pub fn read_text<'a>(region: Region<'a>, comment: &str) -> Result<Vec<Entry<'a>>> {
    let [start, end] = markers(comment);
    let (mut entries, mut rest) = (Vec::new(), region);
    while let Some(at) = memmem::find(rest.bytes(), start.as_bytes()) {
        let line = rest.after((at + start.len()) as u64);
        let unfinished = || line.error(0, "bundle entry has no end marker");
        let id_size = memchr(b'\n', line.bytes()).ok_or_else(unfinished)? as u64;
        let id = line.part(0, id_size, "bundle entry ID")?.text("bundle entry ID")?;
        let body = line.after(id_size + 1);
        let size = memmem::find(body.bytes(), end.as_bytes()).ok_or_else(unfinished)? as u64;
        entries.push(Entry { id: id.trim_end(), data: body.part(0, size, "bundle entry")? });
        rest = body.after(size);
    }
    Ok(entries)
}

/// Writes IDs and payloads as a text bundle whose line comments start with `comment`.
pub fn write_text(out: &mut dyn Write, entries: &[(&str, &[u8])], comment: &str) -> io::Result<()> {
    let [start, end] = markers(comment);
    for (id, data) in entries {
        writeln!(out, "{start}{id}")?;
        out.write_all(data)?;
        writeln!(out, "{end}{id}")?;
    }
    Ok(())
}
