//! The binary form: a table of offsets, sizes and IDs, then the payloads.

use std::io::{self, Write};

use super::{Entry, MAGIC};
use crate::region::Allowance;
use crate::{Region, Result, pad};

const HEADER_SIZE: u64 = 32;
const ROW_SIZE: u64 = 24;

/// A row of a binary bundle's table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    /// The ID as stored.
    pub id: String,
    /// Where the payload starts in the bundle.
    pub offset: u64,
    /// The payload's size.
    pub size: u64,
}

pub(super) struct Row<'a> {
    pub(super) id: &'a str,
    pub(super) offset: u64,
    pub(super) size: u64,
}

/// The entries of the binary bundle at the start of `region`.
pub fn read_binary(region: Region<'_>) -> Result<Vec<Entry<'_>>> {
    Ok(read_with_size(region)?.0)
}

/// No field gives a bundle's size: it ends with the table or the last payload.
pub(super) fn read_with_size(region: Region<'_>) -> Result<(Vec<Entry<'_>>, u64)> {
    let (rows, mut end) = read_table(region)?;
    let mut entries = Vec::new();
    for Row { id, offset, size } in rows {
        entries.push(Entry { id, data: region.part(offset, size, "bundle entry")? });
        end = end.max(offset + size);
    }
    let mut allowance = Allowance::of(region.part(0, end, "bundle")?);
    for entry in &entries {
        allowance.spend(entry.data)?;
    }
    Ok((entries, end))
}

/// The rows, and where they end.
pub(super) fn read_table(region: Region<'_>) -> Result<(Vec<Row<'_>>, u64)> {
    if !region.bytes().starts_with(MAGIC) {
        return Err(region.error(0, "expected an offload bundle"));
    }
    let count = region.part(0, HEADER_SIZE, "bundle header")?.field(24, 8);
    let (mut rows, mut at) = (Vec::new(), HEADER_SIZE);
    for _ in 0..count {
        let row = region.part(at, ROW_SIZE, "bundle table")?;
        let id = region.part(at + ROW_SIZE, row.field(16, 8), "bundle entry ID")?;
        if id.size() == 0 {
            return Err(row.error(16, "bundle entry has no ID"));
        }
        at += ROW_SIZE + id.size();
        let id = id.text("bundle entry ID")?;
        rows.push(Row { id, offset: row.field(0, 8), size: row.field(8, 8) });
    }
    Ok((rows, at))
}

/// Writes IDs and payloads as a binary bundle, each payload at a multiple of `alignment`. HIP fat
/// binaries use 4096.
pub fn write_binary(
    out: &mut dyn Write,
    entries: &[(&str, &[u8])],
    alignment: u32,
) -> io::Result<()> {
    let aligned = |offset: u64| offset.next_multiple_of(alignment.max(1).into());
    let rows_size: u64 = entries.iter().map(|(id, _)| ROW_SIZE + id.len() as u64).sum();
    let mut table = [MAGIC, &(entries.len() as u64).to_le_bytes()].concat();
    let mut end = HEADER_SIZE + rows_size;
    for (id, data) in entries {
        let row = [aligned(end), data.len() as u64, id.len() as u64];
        table.extend(row.into_iter().flat_map(u64::to_le_bytes).chain(id.bytes()));
        end = row[0] + row[1];
    }
    out.write_all(&table)?;
    let mut end = table.len() as u64;
    for (_, data) in entries {
        pad(out, aligned(end) - end)?;
        out.write_all(data)?;
        end = aligned(end) + data.len() as u64;
    }
    Ok(())
}
