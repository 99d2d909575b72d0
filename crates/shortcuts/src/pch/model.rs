//! Learns how this release of Clang stores a few statements, from a function that has them.

use std::ops::Range;

use anyhow::Result;
use offcc_formats::bitcode::stream::{Cursor, Writer};

use super::tables::Tables;
use super::unknown_layout;

/// The IDs in a function like `void model() { if (0) { int outer = ({ int inner; 0; }); } }`.
#[derive(Clone, Copy)]
pub struct Model {
    /// The ID of `model`.
    pub function: u64,
    /// The ID of `inner`.
    pub inner: u64,
}

/// The codes of records, which differ between releases. A statement is stored after those that it
/// contains, the last of them first.
pub(super) struct Statements {
    declaration: u64,
    braces: u64,
    /// It ends a whole body or initialiser, and is the lowest code of a statement.
    pub(super) stop: u64,
    /// The ID of the model's `outer`.
    pub(super) outer: u64,
    /// The bits of the model's body in the block of declarations, without its `stop`.
    pub(super) body: Range<u64>,
}

impl Statements {
    pub(super) fn of(tables: &Tables, model: Model) -> Result<Self> {
        let cursor = Cursor::new(tables.declarations.ok_or_else(unknown_layout)?)?;
        let read = |position| cursor.record_at(position)?.ok_or_else(unknown_layout);
        let (_, start) = read(tables.record_position(model.function).ok_or_else(unknown_layout)?)?;
        let (declaration, next) = read(start)?;
        let (braces, mut end) = read(next)?;
        // The ignored fields are source locations and floating-point options.
        let (&[_, _, outer], [1, _, _, _, ..]) = (&declaration.numbers[..], &braces.numbers[..])
        else {
            return Err(unknown_layout());
        };
        loop {
            let (record, next) = read(end)?;
            if record.numbers.is_empty() {
                let (declaration, braces, stop) = (declaration.code, braces.code, record.code);
                return Ok(Self { declaration, braces, stop, outer, body: start..end });
            }
            end = next;
        }
    }

    /// Whether a record with `code` repeats an earlier statement, which it names by its position.
    pub(super) fn is_reference(&self, code: u64) -> bool {
        code == self.stop + 2
    }

    /// Writes a statement that declares `ids`.
    pub(super) fn write_declaration(&self, writer: &mut Writer, ids: &[u64]) {
        writer.plain_record(self.declaration, &[&[0, 0], ids].concat());
    }

    /// Ends a function's body, which has the last `count` statements.
    pub(super) fn end_body(&self, writer: &mut Writer, count: u64) {
        writer.plain_record(self.braces, &[count, 0, 0, 0]);
        writer.plain_record(self.stop, &[]);
    }
}
