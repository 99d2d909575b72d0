//! Makes Clang stop when overload resolution chooses certain functions, though it may load them.
//!
//! Each gets two `diagnose_if` attributes, whose conditions Clang evaluates at every use, also in an
//! unevaluated operand. The first warns with the function's ID, and the second calls a poisoned
//! function.

use std::collections::HashMap;
use std::ops::Range;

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
/// The part of the first attribute's message that each function's ID replaces.
pub const ID_PLACEHOLDER: &str = "@@@@@@@@@@";

/// The IDs of three declarations of functions that differ only in their attributes.
#[derive(Clone, Copy)]
pub struct AttributeModel {
    pub without: u64,
    pub warning: u64,
    pub fatal: u64,
}

/// For each function, the bit of the file at which the record that adds its attributes starts.
#[derive(Default)]
pub struct AddedAttributes(HashMap<u64, u64>);

impl AddedAttributes {
    /// Gives `functions` the attributes. This comes after [`super::Lists::write`], and before all
    /// that adds to the end of the file.
    pub fn write(
        file: &mut Vec<u8>,
        model: Model,
        attributes: AttributeModel,
        functions: &[u64],
    ) -> Result<Self> {
        let tables = Tables::read(Region::new(file))?;
        let block = tables.declarations.ok_or_else(unknown_layout)?;
        let stop = Statements::of(&tables, model)?.stop;
        let read = |id| attribute_of(&tables, id, attributes.without, stop);
        let ((warning, always), (fatal, poisoned)) =
            (read(attributes.warning)?, read(attributes.fatal)?);
        let mut fields = [&[ADDED_ATTRIBUTE], &warning[..], &[ADDED_ATTRIBUTE], &fatal].concat();
        let placeholder = Vec::from_iter(ID_PLACEHOLDER.bytes().map(u64::from));
        let digits = fields.windows(placeholder.len()).position(|it| it == placeholder);
        let digits = digits.ok_or_else(unknown_layout)?;

        let (mut updates, mut positions) = (Writer::like(block)?.0, Vec::new());
        for &id in functions {
            let text = format!("{id:0width$}", width = placeholder.len());
            fields[digits..]
                .iter_mut()
                .zip(text.bytes())
                .for_each(|(field, it)| *field = it.into());
            positions.push((id, updates.position()));
            updates.plain_record(DECL_UPDATES, &fields);
            updates.copy_from(block.body.bytes(), always.clone());
            updates.copy_from(block.body.bytes(), poisoned.clone());
        }
        let ast_start = tables.ast.ok_or_else(unknown_layout)?.body.offset() * 8;
        append_to_ast_block(file, |writer| {
            let start = ast_start + writer.block(APPENDIX_BLOCK, &mut updates);
            positions.iter_mut().for_each(|(_, position)| *position += start);
            let offsets = Vec::from_iter(positions.iter().flat_map(|&(id, at)| [id, at]));
            writer.plain_record(DECL_UPDATE_OFFSETS, &offsets);
        })?;
        Ok(Self(positions.into_iter().collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes the attributes off `function` again.
    pub fn remove(&self, file: &mut [u8], function: u64) -> Result<()> {
        let block = Tables::read(Region::new(file))?.declarations.ok_or_else(unknown_layout)?;
        let (mut no_updates, _) = Writer::like(block)?;
        no_updates.plain_record(DECL_UPDATES, &[]);
        no_updates.copy_into(file, *self.0.get(&function).ok_or_else(unknown_layout)?);
        Ok(())
    }
}

/// The fields that the function `id` has beyond those of `without`, and the bits of the condition,
/// which is a statement after its record.
fn attribute_of(
    tables: &Tables,
    id: u64,
    without: u64,
    stop: u64,
) -> Result<(Vec<u64>, Range<u64>)> {
    let cursor = Cursor::new(tables.declarations.ok_or_else(unknown_layout)?)?;
    let read = |position| cursor.record_at(position)?.ok_or_else(unknown_layout);
    let (function, start) = read(tables.record_position(id).ok_or_else(unknown_layout)?)?;
    let length = function.numbers.len().saturating_sub(tables.record(without)?.numbers.len());
    // The list starts with its length, and the attribute's last field is its function.
    let mut candidates = function.numbers.windows(length.max(1));
    let fields = candidates.find(|it| it[0] == 1 && it.ends_with(&[id]));
    let (mut record, mut end) = read(start)?;
    while record.code != stop {
        (record, end) = read(end)?;
    }
    Ok((fields.ok_or_else(unknown_layout)?.to_vec(), start..end))
}
