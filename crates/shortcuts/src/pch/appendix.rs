//! Replaces the records of declarations with longer ones, at the end of the file.

use anyhow::Result;
use offcc_formats::Region;
use offcc_formats::bitcode::stream::{Cursor, Record, Writer};

use super::tables::Tables;
use super::{APPENDIX_BLOCK, unknown_layout};

/// For each of `ids`, `write` gets its position among them and its old record, and writes the new ones.
pub(super) fn replace_records(
    file: &mut Vec<u8>,
    ids: impl Iterator<Item = u64>,
    mut write: impl FnMut(usize, Record, &mut Writer),
) -> Result<()> {
    let tables = Tables::read(Region::new(file))?;
    let block = tables.declarations.ok_or_else(unknown_layout)?;
    let (cursor, (mut writer, _)) = (Cursor::new(block)?, Writer::like(block)?);
    // A block's header takes two words.
    let appendix = (file.len() as u64 + 8 - block.body.offset()) * 8;
    let mut positions = Vec::new();
    for (number, id) in ids.enumerate() {
        let position = tables.record_position(id).ok_or_else(unknown_layout)?;
        positions.push((tables.record_position_at(id), appendix + writer.position()));
        write(number, cursor.record_at(position)?.ok_or_else(unknown_layout)?.0, &mut writer);
    }
    for (at, position) in positions {
        file[at..at + 8].copy_from_slice(&position.to_le_bytes());
    }
    file.extend(writer.into_block(APPENDIX_BLOCK));
    Ok(())
}
