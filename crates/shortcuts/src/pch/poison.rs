//! Makes Clang stop with a fatal error if it looks into certain parts of a precompiled header.
//!
//! Clang loads each declaration, function body and initialiser only when it needs it. So a compile
//! that succeeds from the poisoned file has not depended on any of those parts.

use std::ops::Range;

use anyhow::Result;
use offcc_formats::Region;
use offcc_formats::bitcode::stream::{Cursor, Writer};

use super::model::{Model, Statements};
use super::tables::Tables;
use super::unknown_layout;

/// The IDs of what is to be poisoned.
pub struct Parts {
    /// Declarations that must not be loaded at all.
    pub declarations: Vec<u64>,
    /// Functions whose bodies must not be used.
    pub functions: Vec<u64>,
    /// Variables whose initialisers must not be used.
    pub variables: Vec<u64>,
}

/// Poisons `parts`.
///
/// The record of `inner` is damaged, which stops Clang at once, where a damaged statement would crash
/// it later. An initialiser is then made to declare `inner`. A function gets the body of the model:
/// Clang loads a body for any call that it parses, but the initialiser of `outer` only when it walks,
/// evaluates or compiles that body.
pub fn poison(file: &mut [u8], model: Model, parts: &Parts) -> Result<()> {
    let whole = Region::new(file);
    let tables = Tables::read(whole)?;
    let block = tables.declarations.ok_or_else(unknown_layout)?;
    let cursor = Cursor::new(block)?;
    let position = |id| tables.record_position(id).ok_or_else(unknown_layout);

    let statements = Statements::of(&tables, model)?;
    let writer = || Writer::like(block).map(|(writer, _)| writer);
    let (mut damage, mut fatal_statement, mut model_body) = (writer()?, writer()?, writer()?);
    damage.end_mark();
    statements.write_declaration(&mut fatal_statement, &[model.inner]);
    statements.write_body(&mut model_body, &[statements.outer]);

    let mut edits = vec![(position(model.inner)?, &damage)];
    for &id in &parts.declarations {
        edits.push((position(id)?, &damage));
    }
    let definitions = parts.functions.iter().map(|id| (id, true));
    for (&id, is_function) in definitions.chain(parts.variables.iter().map(|id| (id, false))) {
        let last = last_statement(&cursor, position(id)?, statements.stop)?.unwrap_or_default();
        let fits = |bits: &Writer| bits.position() <= last.bits.end - last.bits.start;
        // Clang can test whether a body is empty without walking it, so an empty one needs the
        // stronger poison.
        let is_empty_body = last.records == 1;
        edits.push(if is_function && !is_empty_body && fits(&model_body) {
            (last.bits.start, &model_body)
        } else if fits(&fatal_statement) {
            (last.bits.start, &fatal_statement)
        } else {
            (position(id)?, &damage)
        });
    }
    let block_start = block.body.offset() * 8;
    for (position, bits) in edits {
        bits.copy_into(file, block_start + position);
    }
    Ok(())
}

#[derive(Default)]
struct Statement {
    bits: Range<u64>,
    /// The number of records, without the final `STMT_STOP`.
    records: usize,
}

/// The last statement of the declaration at `position`, which is its body or initialiser. A statement
/// is a series of records that ends with `stop`, the lowest of their codes.
fn last_statement(cursor: &Cursor, position: u64, stop: u64) -> Result<Option<Statement>> {
    let Some((_, mut start)) = cursor.record_at(position)? else { return Ok(None) };
    let (mut last, mut next, mut records) = (None, start, 0);
    while let Some((record, end)) = cursor.record_at(next)?.filter(|(it, _)| it.code >= stop) {
        if record.code == stop {
            last = Some(Statement { bits: start..end, records });
            (start, records) = (end, 0);
        } else {
            records += 1;
        }
        next = end;
    }
    Ok(last)
}
