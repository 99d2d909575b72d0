//! Makes Clang stop with a fatal error if it loads certain parts of a precompiled header.
//!
//! Clang loads each declaration, function body and initialiser only when it needs it. So a compile
//! that succeeds from the poisoned file has not depended on any of those parts.

use std::ops::Range;

use super::tables::Tables;
use super::unknown_layout;
use crate::bitcode::stream::{Cursor, Record, Writer};
use crate::{Region, Result};

/// Poisons `declarations`, and the bodies or initialisers of `definitions`.
///
/// `model` is a function whose body only declares one variable. That variable is poisoned, and each
/// of the definitions is made to start by declaring it: a damaged declaration stops Clang at once,
/// where a damaged statement would crash it later.
pub fn poison(
    file: &mut [u8],
    model: u64,
    declarations: &[u64],
    definitions: &[u64],
) -> Result<()> {
    let whole = Region::new(file);
    let unknown = || unknown_layout(whole);
    let tables = Tables::read(whole)?;
    let block = tables.declarations.ok_or_else(unknown)?;
    let cursor = Cursor::new(block)?;
    let position = |id| tables.record_position(id).ok_or_else(unknown);

    // Each release numbers its records differently, so the model's show the numbers.
    let mut next = position(model)?;
    let mut read = || -> Result<Record> {
        let record;
        (record, next) = cursor.record_at(next)?.ok_or_else(unknown)?;
        Ok(record)
    };
    let [_function, statement, _braces, stop] = [read()?, read()?, read()?, read()?];
    let (&[_, _, variable], []) = (&statement.numbers[..], &stop.numbers[..]) else {
        return Err(unknown());
    };
    let (mut bad_statement, _) = Writer::like(block)?;
    bad_statement.plain_record(statement.code, &[0, 0, variable]);
    let (mut bad_declaration, _) = Writer::like(block)?;
    bad_declaration.end_mark();

    let mut edits = Vec::new();
    for &id in declarations.iter().chain([&variable]) {
        edits.push((position(id)?, &bad_declaration));
    }
    for &id in definitions {
        edits.push(match last_statement(&cursor, position(id)?, stop.code)? {
            Some(bits) if bits.end - bits.start >= bad_statement.position() => {
                (bits.start, &bad_statement)
            }
            _ => (position(id)?, &bad_declaration),
        });
    }
    let block_start = block.body.offset() * 8;
    for (position, bits) in edits {
        bits.copy_into(file, block_start + position);
    }
    Ok(())
}

/// The bits of the last statement of the declaration at `position`, which is its body or
/// initialiser. A statement is a series of records that ends with `stop`, the lowest of their codes.
fn last_statement(cursor: &Cursor, position: u64, stop: u64) -> Result<Option<Range<u64>>> {
    let Some((_, mut start)) = cursor.record_at(position)? else { return Ok(None) };
    let (mut last, mut next) = (None, start);
    while let Some((record, end)) = cursor.record_at(next)?.filter(|(it, _)| it.code >= stop) {
        if record.code == stop {
            last = Some(start..end);
            start = end;
        }
        next = end;
    }
    Ok(last)
}
