//! Makes Clang stop when overload resolution chooses certain functions, though it may load them.
//!
//! Each gets the attribute `diagnose_if`, whose condition Clang evaluates at every use, also in an
//! unevaluated operand. The condition calls a poisoned function.

use anyhow::Result;
use offcc_formats::Region;
use offcc_formats::bitcode::stream::{Cursor, Writer};

use super::model::{Model, Statements};
use super::tables::Tables;
use super::{APPENDIX_BLOCK, append_to_ast_block, unknown_layout};

const DECL_UPDATE_OFFSETS: u64 = 29;
const DECL_UPDATES: u64 = 49;
/// `DeclUpdateKind::AddedAttrToRecord` in Clang 22, which applies to any declaration.
const ADDED_ATTRIBUTE: u64 = 18;

/// The IDs of two declarations of functions that differ only in that attribute.
#[derive(Clone, Copy)]
pub struct AttributeModel {
    pub without: u64,
    pub with: u64,
}

/// Gives each of `functions` the attribute. This comes after [`super::Lists::write`], and before
/// all that adds to the end of the file.
pub fn add_attribute(
    file: &mut Vec<u8>,
    model: Model,
    attribute: AttributeModel,
    functions: &[u64],
) -> Result<()> {
    let tables = Tables::read(Region::new(file))?;
    let block = tables.declarations.ok_or_else(unknown_layout)?;
    let (cursor, stop) = (Cursor::new(block)?, Statements::of(&tables, model)?.stop);
    let read = |position| cursor.record_at(position)?.ok_or_else(unknown_layout);
    let (with, start) = read(tables.record_position(attribute.with).ok_or_else(unknown_layout)?)?;
    // The list starts with its length, and the attribute's last field is its function.
    let length = with.numbers.len().saturating_sub(tables.record(attribute.without)?.numbers.len());
    let mut candidates = with.numbers.windows(length.max(1));
    let fields = candidates.find(|it| it[0] == 1 && it.ends_with(&[attribute.with]));

    let (mut update, _) = Writer::like(block)?;
    update.plain_record(
        DECL_UPDATES,
        &[&[ADDED_ATTRIBUTE], fields.ok_or_else(unknown_layout)?].concat(),
    );
    // The condition follows the record, as a statement.
    let (mut record, mut end) = read(start)?;
    while record.code != stop {
        (record, end) = read(end)?;
    }
    update.copy_from(block.body.bytes(), start..end);

    let ast_start = tables.ast.ok_or_else(unknown_layout)?.body.offset() * 8;
    append_to_ast_block(file, |writer| {
        let position = ast_start + writer.block(APPENDIX_BLOCK, &mut update);
        let offsets = Vec::from_iter(functions.iter().flat_map(|&id| [id, position]));
        writer.plain_record(DECL_UPDATE_OFFSETS, &offsets);
    })
}
