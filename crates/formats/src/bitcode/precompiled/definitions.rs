//! The definitions that every user of a precompiled header emits, whether it needs them or not.

use super::MAGIC;
use crate::bitcode::stream::{self, BlockInfo, Record};
use crate::{Region, Result};

const AST_BLOCK: u64 = 8;
const DECLARATION_OFFSETS: u64 = 2;
const EAGER_DECLARATIONS: u64 = 6;
const TOP_LEVEL_DECLARATIONS: u64 = 22;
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
    let [Some(offsets), Some(top_level), eager] = find_records(whole)? else {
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
    overwrite(file, start, located.into_iter().map(|(_, id)| id));
    Ok(true)
}

fn find_records(file: Region<'_>) -> Result<[Option<Record<'_>>; 3]> {
    let codes = [DECLARATION_OFFSETS, TOP_LEVEL_DECLARATIONS, EAGER_DECLARATIONS];
    let mut found = [None, None, None];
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

/// The same numbers in another order take the same room.
fn overwrite(file: &mut [u8], mut bit: u64, numbers: impl Iterator<Item = u64>) {
    for mut number in numbers {
        let mut has_more = true;
        while has_more {
            has_more = number >= 32;
            let chunk = number & 31 | u64::from(has_more) << 5;
            for place in 0..6 {
                let (byte, mask) = (&mut file[(bit / 8) as usize], 1 << (bit % 8));
                *byte = if chunk >> place & 1 == 1 { *byte | mask } else { *byte & !mask };
                bit += 1;
            }
            number >>= 5;
        }
    }
}
