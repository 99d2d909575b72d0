//! Replaces the records of declarations with longer ones, at the end of the file.

use anyhow::Result;
use offcc_formats::Region;
use offcc_formats::bitcode::stream::Writer;

use super::tables::Tables;
use super::{APPENDIX_BLOCK, unknown_layout};

/// A block after the others, which Clang reads only where a table of offsets points into it.
pub(super) struct Appendix {
    pub(super) writer: Writer,
    /// Its first bit, counted from the start of the block of declarations.
    start: u64,
    /// For each new record, the byte of the file that stores its position, and that position.
    positions: Vec<(usize, u64)>,
}

impl Appendix {
    pub(super) fn new(file: Region, tables: &Tables) -> Result<Self> {
        let declarations = tables.declarations.ok_or_else(unknown_layout)?;
        // A block's header takes two words.
        let start = (file.size() + 8 - declarations.body.offset()) * 8;
        Ok(Self { writer: Writer::like(declarations)?.0, start, positions: Vec::new() })
    }

    /// Makes the next record that of the declaration `id`.
    pub(super) fn begin_declaration(&mut self, tables: &Tables, id: u64) -> Result<()> {
        let at = tables.record_position_at(id).ok_or_else(unknown_layout)?;
        self.positions.push((at, self.start + self.writer.position()));
        Ok(())
    }

    pub(super) fn add_to(self, file: &mut Vec<u8>) {
        for (at, position) in self.positions {
            file[at..at + 8].copy_from_slice(&position.to_le_bytes());
        }
        file.extend(self.writer.into_block(APPENDIX_BLOCK));
    }
}
