//! Keeps the members of a class that has static data members in their order.
//!
//! Clang can load the fields of a class alone, and then puts all other members before them. Debug
//! information lists the members in that order.

use std::collections::HashSet;

use anyhow::Result;
use offcc_formats::Region;
use offcc_formats::bitcode::stream::BlockInfo;

use super::tables::{ROW, Tables};
use super::unknown_layout;

/// Makes Clang load all members together with the `fields`, in each class that has one of
/// `variables`. Both are IDs. An explicit instantiation shows the order of the member functions too.
///
/// A class's `DECL_CONTEXT_LEXICAL` record has the kind and ID of each member, and Clang uses the
/// kind only to choose which to load.
pub fn load_with_fields(
    file: &mut [u8],
    variables: &HashSet<u64>,
    fields: &HashSet<u64>,
) -> Result<()> {
    let block = Tables::read(Region::new(file))?.declarations.ok_or_else(unknown_layout)?;
    let mut blobs = Vec::new();
    block.records(&BlockInfo::default(), |record| {
        let (start, size) = (record.blob.offset() as usize, record.blob.size() as usize);
        blobs.extend((size > 0).then_some((record.code, start..start + size)));
        Ok(())
    })?;
    // Codes differ between releases. Of the records with a blob, these have the lowest.
    let lexical = blobs.iter().map(|(code, _)| *code).min();
    for (_, range) in blobs.into_iter().filter(|(code, _)| Some(*code) == lexical) {
        let (rows, []) = file[range].as_chunks_mut::<ROW>() else { return Err(unknown_layout()) };
        let id = |row: &[u8; ROW]| row.last_chunk().copied().map_or(0, u64::from_le_bytes);
        let Some(field) = rows.iter().copied().find(|it| fields.contains(&id(it))) else {
            continue;
        };
        if rows.iter().any(|it| variables.contains(&id(it))) {
            rows.iter_mut().for_each(|row| row[..8].copy_from_slice(&field[..8]));
        }
    }
    Ok(())
}
