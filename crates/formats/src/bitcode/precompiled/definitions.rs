//! The lists of definitions that every user of a precompiled header loads, needed or not.

use std::collections::HashSet;

use super::tables::{Tables, chunks_of, overwrite};
use crate::{Region, Result};

/// Sorts the definitions in `file` by where their headers were entered, and then by their lines.
/// Returns whether that changed their order.
///
/// Clang lists those in a namespace or an `extern "C"` block as it comes to write them, which may
/// be by name. Fails, with `file` as it was, if the layout is not that of Clang 19 to 22.
pub fn sort_definitions(file: &mut [u8]) -> Result<bool> {
    let tables = Tables::read(Region::new(file))?;
    let mut ids = tables.eager.numbers.clone();
    ids.sort_by_key(|&id| tables.location(id));
    let Some(start) = tables.eager.plain_numbers_at.filter(|_| ids != tables.eager.numbers) else {
        return Ok(false);
    };
    // The same numbers in another order take the same room.
    overwrite(file, start, ids.into_iter().map(|id| (id, chunks_of(id))));
    Ok(true)
}

/// Shortens the list of functions from which CUDA and HIP look for deferred errors, all of which
/// Clang loads. It fails as [`sort_definitions`] does.
///
/// The search starts only at functions that are emitted. So those stay, and templates'
/// instances, which a source can make so. C functions stay because the code generator calls some by
/// name, such as `__muldc3`, and knows an inline one only if it is loaded.
pub fn drop_idle_checks(file: &mut [u8]) -> Result<()> {
    let tables = Tables::read(Region::new(file))?;
    let mut locations = Vec::from_iter(tables.locations());
    locations.sort_unstable();
    // An instance has the location of its template.
    let is_instance = |id| {
        let own = tables.location(id).unwrap_or(0);
        locations.get(locations.partition_point(|&it| it < own) + 1) == Some(&own)
    };
    // Taking every eight bytes of the hash table for an ID finds a few too many, and no fewer.
    let global = tables.global_names.bytes().windows(8);
    let global = global.filter_map(|it| Some(u64::from_le_bytes(*it.first_chunk()?)));
    let in_c_blocks = global.filter(|id| *id > tables.top_level.1);
    let needed = HashSet::<_>::from_iter(in_c_blocks.chain(tables.eager.numbers.iter().copied()));
    // Zero names no declaration.
    let kept = |id| if needed.contains(&id) || is_instance(id) { id } else { 0 };
    let ids = Vec::from_iter(tables.checked.numbers.iter().map(|&id| (kept(id), chunks_of(id))));
    if let Some(start) = tables.checked.plain_numbers_at {
        overwrite(file, start, ids.into_iter());
    }
    Ok(())
}
