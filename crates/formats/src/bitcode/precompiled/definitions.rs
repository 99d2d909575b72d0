//! The lists of definitions that every user of a precompiled header loads, needed or not.

use std::collections::BTreeSet;

use super::MAGIC;
use crate::bitcode::stream::{self, BlockInfo, Record};
use crate::{Region, Result};

const AST_BLOCK: u64 = 8;
const DECLARATION_OFFSETS: u64 = 2;
const EAGER_DECLARATIONS: u64 = 6;
const UNUSED_DECLARATIONS: u64 = 21;
const TOP_LEVEL_DECLARATIONS: u64 = 22;
const DECLARATIONS_TO_CHECK: u64 = 64;
/// Both tables have rows of two 64-bit numbers.
const ROW: usize = 16;

/// Sorts the definitions in `file` by where their headers were entered, and then by their lines.
/// Returns whether that changed their order.
///
/// Clang lists those in a namespace or an `extern "C"` block as it comes to write them, which may
/// be by name. Fails, with `file` as it was, if the layout is not that of Clang 19 to 22.
pub fn sort_definitions(file: &mut [u8]) -> Result<bool> {
    let whole = Region::new(file);
    let unknown = || whole.error(0, "not a precompiled header of a known layout");
    let codes = [DECLARATION_OFFSETS, TOP_LEVEL_DECLARATIONS, EAGER_DECLARATIONS];
    let [Some(offsets), Some(top_level), eager] = find_records(whole, codes)? else {
        return Err(unknown());
    };
    let Some(eager) = eager else { return Ok(false) };
    let first = first_own_id(top_level.blob).ok_or_else(unknown)?;
    let location = |id: u64| {
        let row = offsets.blob.bytes().chunks_exact(ROW).nth(id.checked_sub(first)? as usize)?;
        Some((u64::from_le_bytes(*row.first_chunk()?), id))
    };
    let located: Option<Vec<_>> = eager.numbers.iter().map(|&id| location(id)).collect();
    let (mut located, start) = located.zip(eager.plain_numbers_at).ok_or_else(unknown)?;
    if located.is_sorted() {
        return Ok(false);
    }
    located.sort_unstable();
    // The same numbers in another order take the same room.
    overwrite(file, start, located.into_iter().map(|(_, id)| (id, chunks_of(id))));
    Ok(true)
}

/// Of the functions from which CUDA and HIP look for deferred errors, keeps those that `file` emits.
/// The search starts at no other, but Clang loads them all to find that out.
pub fn drop_idle_checks(file: &mut [u8]) -> Result<()> {
    let codes = [DECLARATIONS_TO_CHECK, EAGER_DECLARATIONS];
    let [checked, eager] = find_records(Region::new(file), codes)?.map(Option::unwrap_or_default);
    let (ids, start) = (checked.numbers, checked.plain_numbers_at);
    let emitted = BTreeSet::from_iter(eager.numbers);
    retain(file, start, &ids, &emitted);
    Ok(())
}

/// Forgets which static functions the headers leave unused. Clang loads each to warn about it.
pub fn drop_unused_list(file: &mut [u8]) -> Result<()> {
    let [unused] = find_records(Region::new(file), [UNUSED_DECLARATIONS])?;
    let Record { numbers, plain_numbers_at, .. } = unused.unwrap_or_default();
    retain(file, plain_numbers_at, &numbers, &BTreeSet::new());
    Ok(())
}

/// Zero takes the place of the other `ids`, and names no declaration.
fn retain(file: &mut [u8], start: Option<u64>, ids: &[u64], kept: &BTreeSet<u64>) {
    let numbers = ids.iter().map(|id| (*kept.get(id).unwrap_or(&0), chunks_of(*id)));
    if let Some(start) = start {
        overwrite(file, start, numbers);
    }
}

fn find_records<const N: usize>(
    file: Region<'_>,
    codes: [u64; N],
) -> Result<[Option<Record<'_>>; N]> {
    let mut found = codes.map(|_| None);
    if file.bytes().starts_with(MAGIC) {
        for block in stream::top_level(file.after(4))?.iter().filter(|it| it.id == AST_BLOCK) {
            block.records(&BlockInfo::default(), |record| {
                if let Some(at) = codes.iter().position(|&code| code == record.code) {
                    found[at] = Some(record);
                }
                Ok(())
            })?;
        }
    }
    Ok(found)
}

/// Each release has more built-in declarations. The file's own are numbered on from them, the
/// top-level ones first.
fn first_own_id(top_level: Region<'_>) -> Option<u64> {
    let rows = top_level.bytes().chunks_exact(ROW);
    let ids = rows.filter_map(|row| Some(u64::from_le_bytes(*row.last_chunk()?)));
    let last = ids.clone().max()?;
    Some(
        ids.rev().fold(last, |first, id| if first.checked_sub(1) == Some(id) { id } else { first }),
    )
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
