//! Makes `clang -ast-dump-all` show the ID of each declaration in a precompiled header.

use anyhow::Result;
use offcc_formats::Region;

use super::tables::{FIRST_LOCATION, ROW, Removal, Tables};

/// Clang puts the locations of the first precompiled file just below this offset.
const LOADED_LOCATIONS_END: u64 = 1 << 31;

/// Moves each declaration to the column that is its ID, in the line that starts at the byte
/// `line_start` of the source that includes `file`. Returns the length that this line must have.
///
/// The edited file is usable only for a dump.
pub fn show_ids_as_columns(file: &mut [u8], line_start: u64) -> Result<u64> {
    let tables = Tables::read(Region::new(file))?;
    // Remove the work that Clang would do at the end of the source, so that the dump shows only
    // what is saved.
    let work = [&tables.pending, &tables.used_vtables, &tables.undefined_but_used, &tables.checked];
    let work = Removal::of(&work)?;
    let (start, size) = (tables.offsets.offset() as usize, tables.offsets.size() as usize);
    // Clang adds this to a stored location, and the sum wraps round to the source's own offsets.
    let shift = LOADED_LOCATIONS_END.wrapping_sub(tables.location_count + FIRST_LOCATION);
    let ids = tables.top_level.0..tables.top_level.0 + (size / ROW) as u64;
    for (id, row) in ids.clone().zip(file[start..start + size].chunks_exact_mut(ROW)) {
        let location = (FIRST_LOCATION + line_start + id - 1).wrapping_sub(shift) as u32;
        // The top bit is stored as the lowest.
        row[..8].copy_from_slice(&u64::from(location.rotate_left(1)).to_le_bytes());
    }
    work.iter().for_each(|record| record.apply(file));
    Ok(ids.end)
}
