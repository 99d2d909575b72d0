//! Edits Clang's precompiled headers in place. The format is `ASTWriter`'s, and its block and
//! record numbers are those of `ASTBitCodes.h`.
//!
//! Each function fails if the layout is not that of Clang 19 to 22.

mod appendix;
mod hand_over;
mod ids;
mod lists;
mod members;
mod model;
mod on_use;
mod poison;
mod system_headers;
mod tables;

pub use hand_over::{Import, add_imports, load_with_body};
pub use ids::show_ids_as_columns;
pub use lists::{Lists, drop_instantiations, drop_needless_checks};
pub use members::load_with_fields;
pub use model::Model;
pub use on_use::{AddedAttributes, AttributeModel, ID_PLACEHOLDER};
pub use poison::{Parts, poison};
pub use system_headers::system_headers_of;

use anyhow::{Error, Result, anyhow};
use offcc_formats::Region;
use offcc_formats::bitcode::stream::{self, Block, BlockInfo, Item, Record, Writer};

const MAGIC: &[u8] = b"CPCH";
const CONTROL_BLOCK: u64 = 15;
const INPUT_FILES_BLOCK: u64 = 16;
const INPUT_FILE: u64 = 1;
/// Clang skips a block that it does not know.
const APPENDIX_BLOCK: u64 = 250;

/// An `INPUT_FILE` record: a file that the precompiled header was made from.
#[derive(Debug, PartialEq, Eq)]
pub struct SourceFile {
    /// The name by which Clang opens it, and calls it in diagnostics and debug information.
    pub name: Vec<u8>,
    size: u64,
    /// Whether `-remap-file` supplies its text, so that it need not exist.
    pub is_overridden: bool,
}

/// Lets `change` alter each source file of the precompiled header `file`.
///
/// Clang finds these records through a table of offsets, so new ones go at the end of the file and
/// nothing has to move.
pub fn change_sources(file: &mut Vec<u8>, mut change: impl FnMut(&mut SourceFile)) -> Result<()> {
    let whole = Region::new(file);
    let (block, table) = find_sources(whole)?.ok_or_else(unknown_layout)?;
    let (mut writer, first_record) = Writer::like(block)?;
    let mut records = Vec::new();
    block.records(&BlockInfo::default(), |record| {
        records.push(record);
        Ok(())
    })?;
    let old_offsets = table.bytes().as_chunks::<8>().0;
    if table.size() != 4 * records.len() as u64 || old_offsets.first() != Some(&[0; 8]) {
        return Err(unknown_layout());
    }

    // A block's header takes two words.
    let appendix = (whole.size() + 8) * 8 - first_record;
    let mut offsets = Vec::new();
    for (number, pair) in records.chunks(2).enumerate() {
        let [source, hash] = pair else { return Err(unknown_layout()) };
        let old = describe(source).ok_or_else(unknown_layout)?;
        let mut new = describe(source).ok_or_else(unknown_layout)?;
        change(&mut new);
        if new == old {
            offsets.extend(old_offsets.get(number).ok_or_else(unknown_layout)?);
            continue;
        }
        offsets.extend((appendix + writer.position()).to_le_bytes());
        let mut numbers = source.numbers.clone();
        (numbers[3], numbers[7]) = (new.is_overridden.into(), new.name.len() as u64);
        writer.record(source.code, &numbers, &new.name).ok_or_else(unknown_layout)?;
        writer.record(hash.code, &hash.numbers, b"").ok_or_else(unknown_layout)?;
    }
    let table = table.offset() as usize;
    file[table..table + offsets.len()].copy_from_slice(&offsets);
    file.extend(writer.into_block(APPENDIX_BLOCK));
    Ok(())
}

/// Lets `write` add to the `AST_BLOCK`, which must still be the last in `file`.
fn append_to_ast_block(file: &mut Vec<u8>, write: impl FnOnce(&mut Writer)) -> Result<()> {
    let whole = Region::new(file);
    let ast = tables::Tables::read(whole)?.ast;
    let ast = ast.filter(|ast| ast.body.offset() + ast.body.size() == whole.size());
    let ast = ast.ok_or_else(unknown_layout)?;
    let mut writer = Writer::continuing(ast)?;
    write(&mut writer);
    let (start, body) = (ast.body.offset() as usize, writer.take_body());

    // The word before a block's body is its length.
    file.truncate(start - 4);
    file.extend((body.len() as u32 / 4).to_le_bytes());
    file.extend(body);
    Ok(())
}

/// The names that `#line`, line markers and `#pragma system_header` have given to files.
pub fn presumed_names(file: &[u8]) -> Result<Vec<Vec<u8>>> {
    let table = tables::Tables::read(Region::new(file))?.line_table.numbers;
    let (mut names, mut rest) = (Vec::new(), &table[..]);
    // Each name follows its length, and a zero ends the list.
    while let [length @ (1..), after @ ..] = rest {
        let name;
        (name, rest) = after.split_at_checked(*length as usize).ok_or_else(unknown_layout)?;
        names.push(name.iter().map(|&byte| byte as u8).collect());
    }
    // Clang's own `<built-in>` is always there.
    if names.is_empty() { Err(unknown_layout()) } else { Ok(names) }
}

/// The block of source files, and the table of offsets, which is the record after it.
fn find_sources(file: Region<'_>) -> Result<Option<(Block<'_>, Region<'_>)>> {
    if !file.bytes().starts_with(MAGIC) || !file.size().is_multiple_of(4) {
        return Ok(None);
    }
    let (mut sources, mut table) = (None, None);
    for control in stream::top_level(file)?.iter().filter(|it| it.id == CONTROL_BLOCK) {
        control.read(&BlockInfo::default(), |item| {
            match item {
                Item::Block(block) if block.id == INPUT_FILES_BLOCK => sources = Some(block),
                Item::Record(record) if sources.is_some() => table = table.or(Some(record.blob)),
                _ => {}
            }
            Ok(())
        })?;
    }
    Ok(sources.zip(table))
}

/// The fields are an ID, the size, a date, whether it is overridden, three more flags and the
/// length of the name.
fn describe(record: &Record<'_>) -> Option<SourceFile> {
    let (INPUT_FILE, &[_, size, _, overridden, _, _, _, length]) =
        (record.code, &record.numbers[..])
    else {
        return None;
    };
    let name = record.blob.bytes().get(..length as usize)?.to_vec();
    Some(SourceFile { name, size, is_overridden: overridden != 0 })
}

fn unknown_layout() -> Error {
    anyhow!("not a precompiled header of a known layout")
}
