//! Reads a precompiled header's tables of declarations.

use anyhow::Result;
use offcc_formats::Region;
use offcc_formats::bitcode::stream::{self, Block, BlockInfo, Cursor, Item, Record};

use super::{MAGIC, unknown_layout};

const AST_BLOCK: u64 = 8;
const SOURCE_MANAGER_BLOCK: u64 = 9;
const DECLARATIONS_BLOCK: u64 = 11;
const DECLARATION_OFFSETS: u64 = 2;
pub(super) const EAGER_DECLARATIONS: u64 = 6;
const LOCATION_OFFSETS: u64 = 14;
const USED_VTABLES: u64 = 19;
const TOP_LEVEL_DECLARATIONS: u64 = 22;
pub(super) const PENDING_INSTANTIATIONS: u64 = 26;
const NAMES: u64 = 28;
const LINE_TABLE: u64 = 40;
const UNDEFINED_BUT_USED: u64 = 49;
pub(super) const DECLARATIONS_TO_CHECK: u64 = 64;
const GLOBAL_SCOPE: u64 = 1;
/// The row size of `DECL_OFFSET` and `TU_UPDATE_LEXICAL`, which both hold pairs of numbers.
pub(super) const ROW: usize = 16;
/// The offset of the first valid source location.
pub(super) const FIRST_LOCATION: u64 = 2;

#[derive(Default)]
pub(super) struct Tables<'a> {
    /// For each declaration, its location and the position of its record.
    pub(super) offsets: Region<'a>,
    /// The first and last ID of the top-level declarations. The first is also that of row 0 of
    /// `offsets`.
    pub(super) top_level: (u64, u64),
    pub(super) eager: Record<'a>,
    pub(super) checked: Record<'a>,
    pub(super) global_names: Region<'a>,
    pub(super) pending: Record<'a>,
    pub(super) used_vtables: Record<'a>,
    pub(super) undefined_but_used: Record<'a>,
    pub(super) line_table: Record<'a>,
    /// How many source locations the file takes up.
    pub(super) location_count: u64,
    pub(super) ast: Option<Block<'a>>,
    pub(super) declarations: Option<Block<'a>>,
    pub(super) source_manager: Option<Block<'a>>,
}

impl<'a> Tables<'a> {
    pub(super) fn read(file: Region<'a>) -> Result<Self> {
        if !file.bytes().starts_with(MAGIC) {
            return Err(unknown_layout());
        }
        let (mut tables, mut top_level) = (Self::default(), None);
        for block in stream::top_level(file)?.iter().filter(|it| it.id == AST_BLOCK) {
            tables.ast = Some(*block);
            block.read(&BlockInfo::default(), |item| {
                let record = match item {
                    Item::Record(record) => record,
                    Item::Block(block) => {
                        match block.id {
                            SOURCE_MANAGER_BLOCK => tables.source_manager = Some(block),
                            DECLARATIONS_BLOCK => tables.declarations = Some(block),
                            _ => {}
                        }
                        return Ok(());
                    }
                };
                match record.code {
                    DECLARATION_OFFSETS => tables.offsets = record.blob,
                    EAGER_DECLARATIONS => tables.eager = record,
                    LOCATION_OFFSETS => tables.location_count = record.number(1),
                    TOP_LEVEL_DECLARATIONS => top_level = top_level_ids(record.blob),
                    NAMES if record.number(0) == GLOBAL_SCOPE => tables.global_names = record.blob,
                    DECLARATIONS_TO_CHECK => tables.checked = record,
                    PENDING_INSTANTIATIONS => tables.pending = record,
                    UNDEFINED_BUT_USED => tables.undefined_but_used = record,
                    LINE_TABLE => tables.line_table = record,
                    USED_VTABLES => tables.used_vtables = record,
                    _ => {}
                }
                Ok(())
            })?;
        }
        Ok(Self { top_level: top_level.ok_or_else(unknown_layout)?, ..tables })
    }

    pub(super) fn locations(&self) -> impl Iterator<Item = u64> {
        let rows = self.offsets.bytes().chunks_exact(ROW);
        rows.filter_map(|row| Some(u64::from_le_bytes(*row.first_chunk()?)))
    }

    pub(super) fn location(&self, id: u64) -> Option<u64> {
        Some(u64::from_le_bytes(*self.row(id)?.first_chunk()?))
    }

    /// The bit of the block of declarations at which the record of `id` starts.
    pub(super) fn record_position(&self, id: u64) -> Option<u64> {
        Some(u64::from_le_bytes(*self.row(id)?.last_chunk()?))
    }

    pub(super) fn record(&self, id: u64) -> Result<Record<'a>> {
        let (block, position) =
            self.declarations.zip(self.record_position(id)).ok_or_else(unknown_layout)?;
        Ok(Cursor::new(block)?.record_at(position)?.ok_or_else(unknown_layout)?.0)
    }

    pub(super) fn record_positions(&self) -> impl Iterator<Item = u64> {
        let rows = self.offsets.bytes().chunks_exact(ROW);
        rows.filter_map(|row| Some(u64::from_le_bytes(*row.last_chunk()?)))
    }

    /// The byte of the file that stores the position of the record of `id`.
    pub(super) fn record_position_at(&self, id: u64) -> Option<usize> {
        let row = self.row(id).map(|_| (id - self.top_level.0) as usize)?;
        Some(self.offsets.offset() as usize + row * ROW + 8)
    }

    fn row(&self, id: u64) -> Option<&[u8]> {
        let number = usize::try_from(id.checked_sub(self.top_level.0)?).ok()?;
        self.offsets.bytes().chunks_exact(ROW).nth(number)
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

/// A record that is to be taken out of a file.
pub(super) struct Removal {
    code: u64,
    code_at: u64,
}

impl Removal {
    /// Those of `records` that the file has.
    pub(super) fn of(records: &[&Record<'_>]) -> Result<Vec<Self>> {
        let present = records.iter().filter(|record| !record.numbers.is_empty());
        let removal = |it: &&Record| Some(Self { code: it.code, code_at: it.plain_code_at? });
        present.map(removal).collect::<Option<_>>().ok_or_else(unknown_layout)
    }

    /// Sets the record's code to zero, which Clang ignores, because removing it would shift every
    /// offset. A code is written in chunks of five bits, each with a sixth that says whether
    /// another follows.
    pub(super) fn apply(&self, file: &mut [u8]) {
        for place in 0..=u64::from(self.code.max(1).ilog2()) {
            let bit = self.code_at + place / 5 * 6 + place % 5;
            file[(bit / 8) as usize] &= !(1 << (bit % 8));
        }
    }
}
