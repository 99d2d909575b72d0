//! The lists of definitions that every user of a precompiled header loads, needed or not.

use std::collections::HashSet;

use super::MAGIC;
use crate::bitcode::stream::{self, BlockInfo, Record};
use crate::{Region, Result};

const AST_BLOCK: u64 = 8;
const DECLARATION_OFFSETS: u64 = 2;
const EAGER_DECLARATIONS: u64 = 6;
const TOP_LEVEL_DECLARATIONS: u64 = 22;
const NAMES: u64 = 28;
const DECLARATIONS_TO_CHECK: u64 = 64;
const GLOBAL_SCOPE: u64 = 1;
/// Both tables have rows of two 64-bit numbers.
const ROW: usize = 16;

/// Sorts the definitions in `file` by where their headers were entered, and then by their lines.
/// Returns whether that changed their order.
///
/// Clang lists those in a namespace or an `extern "C"` block as it comes to write them, which may
/// be by name. Fails, with `file` as it was, if the layout is not that of Clang 19 to 22.
pub fn sort_definitions(file: &mut [u8]) -> Result<bool> {
    let tables = Tables::read(Region::new(file))?;
    let mut ids = tables.eager.numbers.clone();
    ids.sort_by_key(|&id| tables.location(id));
    let Some(start) = tables.eager.plain_numbers_at.filter(|_| ids != tables.eager.numbers) else {
        return Ok(false);
    };
    // The same numbers in another order take the same room.
    overwrite(file, start, ids.into_iter().map(|id| (id, chunks_of(id))));
    Ok(true)
}

/// Shortens the list of functions from which CUDA and HIP look for deferred errors, all of which
/// Clang loads. It fails as [`sort_definitions`] does.
///
/// The search starts only at functions that are emitted. So those stay, and templates'
/// instances, which a source can make so. C functions stay because the code generator calls some by
/// name, such as `__muldc3`, and knows an inline one only if it is loaded.
pub fn drop_idle_checks(file: &mut [u8]) -> Result<()> {
    let tables = Tables::read(Region::new(file))?;
    let mut locations = Vec::from_iter(tables.locations());
    locations.sort_unstable();
    // An instance has the location of its template.
    let is_instance = |id| {
        let own = tables.location(id).unwrap_or(0);
        locations.get(locations.partition_point(|&it| it < own) + 1) == Some(&own)
    };
    // Taking every eight bytes of the hash table for an ID finds a few too many, and no fewer.
    let global = tables.global_names.bytes().windows(8);
    let global = global.filter_map(|it| Some(u64::from_le_bytes(*it.first_chunk()?)));
    let in_c_blocks = global.filter(|id| *id > tables.top_level.1);
    let needed = HashSet::<_>::from_iter(in_c_blocks.chain(tables.eager.numbers.iter().copied()));
    // Zero names no declaration.
    let kept = |id| if needed.contains(&id) || is_instance(id) { id } else { 0 };
    let ids = Vec::from_iter(tables.checked.numbers.iter().map(|&id| (kept(id), chunks_of(id))));
    if let Some(start) = tables.checked.plain_numbers_at {
        overwrite(file, start, ids.into_iter());
    }
    Ok(())
}

#[derive(Default)]
struct Tables<'a> {
    offsets: Region<'a>,
    /// The first and last ID of the top-level declarations, with which the file's own start.
    top_level: (u64, u64),
    eager: Record<'a>,
    checked: Record<'a>,
    global_names: Region<'a>,
}

impl<'a> Tables<'a> {
    fn read(file: Region<'a>) -> Result<Self> {
        let unknown = || file.error(0, "not a precompiled header of a known layout");
        let body = file.bytes().starts_with(MAGIC).then(|| file.after(4)).ok_or_else(unknown)?;
        let (mut tables, mut top_level) = (Self::default(), None);
        for block in stream::top_level(body)?.iter().filter(|it| it.id == AST_BLOCK) {
            block.records(&BlockInfo::default(), |record| {
                match record.code {
                    DECLARATION_OFFSETS => tables.offsets = record.blob,
                    EAGER_DECLARATIONS => tables.eager = record,
                    TOP_LEVEL_DECLARATIONS => top_level = top_level_ids(record.blob),
                    NAMES if record.number(0) == GLOBAL_SCOPE => tables.global_names = record.blob,
                    DECLARATIONS_TO_CHECK => tables.checked = record,
                    _ => {}
                }
                Ok(())
            })?;
        }
        Ok(Self { top_level: top_level.ok_or_else(unknown)?, ..tables })
    }

    fn locations(&self) -> impl Iterator<Item = u64> {
        let rows = self.offsets.bytes().chunks_exact(ROW);
        rows.filter_map(|row| Some(u64::from_le_bytes(*row.first_chunk()?)))
    }

    fn location(&self, id: u64) -> Option<u64> {
        let start = usize::try_from(id.checked_sub(self.top_level.0)?).ok()?.checked_mul(ROW)?;
        Some(u64::from_le_bytes(*self.offsets.bytes().get(start..)?.first_chunk()?))
    }
}

/// Leaves out the built-in declarations, of which each release has more.
fn top_level_ids(table: Region<'_>) -> Option<(u64, u64)> {
    let rows = table.bytes().chunks_exact(ROW);
    let ids = rows.filter_map(|row| Some(u64::from_le_bytes(*row.last_chunk()?)));
    let last = ids.clone().max()?;
    let extend = |first: u64, id| if first.checked_sub(1) == Some(id) { id } else { first };
    Some((ids.rev().fold(last, extend), last))
}

/// A chunk has five bits of a number, and one that says whether another chunk follows.
fn chunks_of(number: u64) -> u32 {
    number.checked_ilog2().unwrap_or(0) / 5 + 1
}

/// Writes each number in as many chunks as it comes with.
fn overwrite(file: &mut [u8], mut bit: u64, numbers: impl Iterator<Item = (u64, u32)>) {
    for (number, chunks) in numbers {
        for at in 0..chunks {
            let chunk = number >> (5 * at) & 31 | u64::from(at + 1 < chunks) << 5;
            for place in 0..6 {
                let (byte, mask) = (&mut file[(bit / 8) as usize], 1 << (bit % 8));
                *byte = if chunk >> place & 1 == 1 { *byte | mask } else { *byte & !mask };
                bit += 1;
            }
        }
    }
}
