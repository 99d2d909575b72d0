//! Learns how this release of Clang stores a few statements, from a function that has them.

use anyhow::Result;
use offcc_formats::bitcode::stream::{Cursor, Record, Writer};

use super::tables::Tables;
use super::unknown_layout;

/// The IDs in a function like `void model() { int outer = ({ int inner; 0; }); }`.
#[derive(Clone, Copy)]
pub struct Model {
    /// The ID of `model`.
    pub function: u64,
    /// The ID of `inner`.
    pub inner: u64,
}

/// The codes of records, which differ between releases.
pub(super) struct Statements {
    declaration: u64,
    braces: u64,
    pub(super) stop: u64,
    /// The ID of the model's `outer`.
    pub(super) outer: u64,
}

impl Statements {
    pub(super) fn of(tables: &Tables, model: Model) -> Result<Self> {
        let cursor = Cursor::new(tables.declarations.ok_or_else(unknown_layout)?)?;
        let mut next = tables.record_position(model.function).ok_or_else(unknown_layout)?;
        let mut read = || -> Result<Record> {
            let record;
            (record, next) = cursor.record_at(next)?.ok_or_else(unknown_layout)?;
            Ok(record)
        };
        let [_function, declaration, braces, stop] = [read()?, read()?, read()?, read()?];
        // The ignored fields are source locations and floating-point options.
        let (&[_, _, outer], [1, _, _, _, ..], []) =
            (&declaration.numbers[..], &braces.numbers[..], &stop.numbers[..])
        else {
            return Err(unknown_layout());
        };
        Ok(Self { declaration: declaration.code, braces: braces.code, stop: stop.code, outer })
    }

    /// Writes a statement that declares `ids`.
    pub(super) fn write_declaration(&self, writer: &mut Writer, ids: &[u64]) {
        writer.plain_record(self.declaration, &[&[0, 0], ids].concat());
    }

    /// Writes a function's body that has only that statement.
    pub(super) fn write_body(&self, writer: &mut Writer, ids: &[u64]) {
        self.write_declaration(writer, ids);
        writer.plain_record(self.braces, &[1, 0, 0, 0]);
        writer.plain_record(self.stop, &[]);
    }
}
