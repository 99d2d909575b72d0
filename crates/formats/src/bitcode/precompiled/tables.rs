//! Reads a precompiled header's tables of declarations, and changes their numbers in place.

use super::MAGIC;
use crate::bitcode::stream::{self, Block, BlockInfo, Item, Record};
use crate::{Region, Result};

const AST_BLOCK: u64 = 8;
const SOURCE_MANAGER_BLOCK: u64 = 9;
const DECLARATION_OFFSETS: u64 = 2;
const EAGER_DECLARATIONS: u64 = 6;
const TOP_LEVEL_DECLARATIONS: u64 = 22;
const PENDING_INSTANTIATIONS: u64 = 26;
const NAMES: u64 = 28;
const DECLARATIONS_TO_CHECK: u64 = 64;
const GLOBAL_SCOPE: u64 = 1;
/// Both tables have rows of two 64-bit numbers.
const ROW: usize = 16;

#[derive(Default)]
pub(super) struct Tables<'a> {
    offsets: Region<'a>,
    /// The first and last ID of the top-level declarations, with which the file's own start.
    pub(super) top_level: (u64, u64),
    pub(super) eager: Record<'a>,
    pub(super) checked: Record<'a>,
    pub(super) global_names: Region<'a>,
    /// Pairs of a declaration and the location that first needed it.
    pub(super) pending: Record<'a>,
    pub(super) source_manager: Option<Block<'a>>,
}

impl<'a> Tables<'a> {
    pub(super) fn read(file: Region<'a>) -> Result<Self> {
        let unknown = || file.error(0, "not a precompiled header of a known layout");
        let body = file.bytes().starts_with(MAGIC).then(|| file.after(4)).ok_or_else(unknown)?;
        let (mut tables, mut top_level) = (Self::default(), None);
        for block in stream::top_level(body)?.iter().filter(|it| it.id == AST_BLOCK) {
            block.read(&BlockInfo::default(), |item| {
                let record = match item {
                    Item::Record(record) => record,
                    Item::Block(block) => {
                        if block.id == SOURCE_MANAGER_BLOCK {
                            tables.source_manager = Some(block);
                        }
                        return Ok(());
                    }
                };
                match record.code {
                    DECLARATION_OFFSETS => tables.offsets = record.blob,
                    EAGER_DECLARATIONS => tables.eager = record,
                    TOP_LEVEL_DECLARATIONS => top_level = top_level_ids(record.blob),
                    NAMES if record.number(0) == GLOBAL_SCOPE => tables.global_names = record.blob,
                    DECLARATIONS_TO_CHECK => tables.checked = record,
                    PENDING_INSTANTIATIONS => tables.pending = record,
                    _ => {}
                }
                Ok(())
            })?;
        }
        Ok(Self { top_level: top_level.ok_or_else(unknown)?, ..tables })
    }

    pub(super) fn locations(&self) -> impl Iterator<Item = u64> {
        let rows = self.offsets.bytes().chunks_exact(ROW);
        rows.filter_map(|row| Some(u64::from_le_bytes(*row.first_chunk()?)))
    }

    pub(super) fn location(&self, id: u64) -> Option<u64> {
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
pub(super) fn chunks_of(number: u64) -> u32 {
    number.checked_ilog2().unwrap_or(0) / 5 + 1
}

/// Writes each number in as many chunks as it comes with.
pub(super) fn overwrite(file: &mut [u8], mut bit: u64, numbers: impl Iterator<Item = (u64, u32)>) {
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
