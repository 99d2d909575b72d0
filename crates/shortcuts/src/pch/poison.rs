//! Makes Clang stop with a fatal error if it looks into certain parts of a precompiled header.
//!
//! Clang loads each declaration, function body and initialiser only when it needs it. So a compile
//! that succeeds from the poisoned file has not depended on any of those parts.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use anyhow::Result;
use offcc_formats::Region;
use offcc_formats::bitcode::stream::{Cursor, Writer};

use super::appendix::Appendix;
use super::model::{Model, Statements};
use super::tables::Tables;
use super::unknown_layout;

/// The IDs of what is to be poisoned.
pub struct Parts {
    /// Declarations that must not be loaded at all.
    pub declarations: Vec<u64>,
    /// Functions whose bodies must not be walked or compiled. Constant expressions may call one,
    /// unless its body is empty or cannot be moved.
    pub functions: BTreeSet<u64>,
    /// The constructors that Clang does not count as empty even if their body is.
    pub never_empty: HashSet<u64>,
    /// Variables and functions whose initialisers or bodies must not be loaded at all.
    pub definitions: Vec<u64>,
}

/// Poisons `parts`.
///
/// The record of `inner` is damaged, which stops Clang at once, where a damaged statement would crash
/// it later. An initialiser is then made to declare `inner`. A function's body gets the model's in
/// front of it: Clang loads a body for any call that it parses, but the initialiser of `outer` only
/// when it walks or compiles that body.
pub fn poison(file: &mut Vec<u8>, model: Model, parts: &Parts) -> Result<()> {
    let whole = Region::new(file);
    let tables = Tables::read(whole)?;
    let block = tables.declarations.ok_or_else(unknown_layout)?;
    let (cursor, statements) = (Cursor::new(block)?, Statements::of(&tables, model)?);
    let position = |id| tables.record_position(id).ok_or_else(unknown_layout);
    let positions = BTreeSet::from_iter(tables.record_positions());

    let writer = || Writer::like(block).map(|(writer, _)| writer);
    let (mut damage, mut fatal_statement, mut fatal_body) = (writer()?, writer()?, writer()?);
    damage.end_mark();
    statements.write_declaration(&mut fatal_statement, &[model.inner]);
    statements.write_declaration(&mut fatal_body, &[statements.outer]);
    statements.end_body(&mut fatal_body, 1);

    let mut appendix = Appendix::new(whole, &tables)?;
    let mut edits = vec![(position(model.inner)?, &damage)];
    for &id in &parts.declarations {
        edits.push((position(id)?, &damage));
    }
    let functions = parts.functions.iter().filter(|id| !parts.declarations.contains(id));
    let definitions = parts.definitions.iter().map(|id| (id, false));
    for (&id, is_function) in functions.map(|id| (id, true)).chain(definitions) {
        let own = position(id)?;
        let last = last_statement(&cursor, own, statements.stop)?.unwrap_or_default();
        // Clang can test whether a body is empty without walking it, so an empty one needs the
        // stronger poison.
        let may_grow = is_function
            && (last.records > 1 || last.records == 1 && parts.never_empty.contains(&id));
        // The record points back to others by their distance. All follow the previous declaration's.
        let start = positions.range(..own).next_back().copied().unwrap_or(own);
        if may_grow && can_move(&cursor, start..last.bits.end, &statements)? {
            let bytes = block.body.bytes();
            appendix.writer.align_like(start);
            appendix.writer.copy_from(bytes, start..own);
            appendix.begin_declaration(&tables, id)?;
            appendix.writer.copy_from(bytes, own..last.bits.end);
            appendix.writer.copy_from(bytes, statements.body.clone());
            statements.end_body(&mut appendix.writer, 2);
            continue;
        }
        let fits = |bits: &Writer| bits.position() <= last.bits.end - last.bits.start;
        edits.push(if may_grow && fits(&fatal_body) {
            (last.bits.start, &fatal_body)
        } else if fits(&fatal_statement) {
            (last.bits.start, &fatal_statement)
        } else {
            (own, &damage)
        });
    }
    let block_start = block.body.offset() * 8;
    for (position, bits) in edits {
        bits.copy_into(file, block_start + position);
    }
    appendix.add_to(file);
    Ok(())
}

/// Whether the records in `bits` mean the same at another position.
fn can_move(cursor: &Cursor, mut bits: Range<u64>, statements: &Statements) -> Result<bool> {
    while !bits.is_empty() {
        match cursor.record_at(bits.start)? {
            Some((record, next)) if !statements.is_reference(record.code) => bits.start = next,
            _ => return Ok(false),
        }
    }
    Ok(true)
}

/// A statement without the `STMT_STOP` that follows it.
#[derive(Default)]
struct Statement {
    bits: Range<u64>,
    records: usize,
}

/// The last statement of the declaration at `position`, which is its body or initialiser.
fn last_statement(cursor: &Cursor, position: u64, stop: u64) -> Result<Option<Statement>> {
    let Some((_, mut start)) = cursor.record_at(position)? else { return Ok(None) };
    let (mut last, mut next, mut records) = (None, start, 0);
    while let Some((record, end)) = cursor.record_at(next)?.filter(|(it, _)| it.code >= stop) {
        if record.code == stop {
            last = Some(Statement { bits: start..next, records });
            (start, records) = (end, 0);
        } else {
            records += 1;
        }
        next = end;
    }
    Ok(last)
}
