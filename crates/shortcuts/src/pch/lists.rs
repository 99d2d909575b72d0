//! The lists of declarations that every pass loads from a precompiled header, needed or not.

use std::collections::HashSet;

use anyhow::Result;
use offcc_formats::Region;

use super::append_to_ast_block;
use super::system_headers::SystemHeaders;
use super::tables::{
    DECLARATIONS_TO_CHECK, EAGER_DECLARATIONS, PENDING_INSTANTIATIONS, Removal, Tables,
};

/// IDs of declarations.
pub struct Lists {
    /// `EAGERLY_DESERIALIZED_DECLS`. Code generation gets these in this order, before the source's.
    pub eager: Vec<u64>,
    /// `DECLS_TO_CHECK_FOR_DEFERRED_DIAGS`. The search for deferred diagnostics starts from these.
    pub checked: Vec<u64>,
    /// `PENDING_IMPLICIT_INSTANTIATIONS`, each with its point of instantiation.
    pending: Vec<[u64; 2]>,
}

impl Lists {
    /// The lists in the precompiled header `file`.
    pub fn read(file: &[u8]) -> Result<Self> {
        let Tables { eager, checked, pending, .. } = Tables::read(Region::new(file))?;
        let pending = pending.numbers.as_chunks().0.to_vec();
        Ok(Self { eager: eager.numbers, checked: checked.numbers, pending })
    }

    /// Puts these lists into `file`. This comes before [`super::change_sources`], which adds to the
    /// end of the file.
    pub fn write(&self, file: &mut Vec<u8>) -> Result<()> {
        let tables = Tables::read(Region::new(file))?;
        let old = Removal::of(&[&tables.eager, &tables.checked, &tables.pending])?;
        append_to_ast_block(file, |writer| {
            writer.plain_record(EAGER_DECLARATIONS, &self.eager);
            writer.plain_record(DECLARATIONS_TO_CHECK, &self.checked);
            writer.plain_record(PENDING_INSTANTIATIONS, self.pending.as_flattened());
        })?;
        old.iter().for_each(|record| record.apply(file));
        Ok(())
    }
}

/// Shortens the list of functions from which CUDA and HIP look for deferred errors, all of which
/// Clang loads.
///
/// The search starts only at emitted functions. Those stay, and so do instantiations, which a
/// source can cause to be emitted. `extern "C"` functions stay because code generation calls some
/// by name, such as `__muldc3`, and finds an inline one only if it is loaded.
pub fn drop_needless_checks(file: &[u8], lists: &mut Lists) -> Result<()> {
    let tables = Tables::read(Region::new(file))?;
    let mut locations = Vec::from_iter(tables.locations());
    locations.sort_unstable();
    // An instance has the location of its template.
    let is_instance = |id| {
        let own = tables.location(id).unwrap_or(0);
        locations.get(locations.partition_point(|&it| it < own) + 1) == Some(&own)
    };
    // Reading every eight-byte window of the hash table as an ID finds a few too many, but misses
    // none.
    let global = tables.global_names.bytes().windows(8);
    let global = global.filter_map(|it| Some(u64::from_le_bytes(*it.first_chunk()?)));
    let in_c_blocks = global.filter(|id| *id > tables.top_level.1);
    let needed = HashSet::<_>::from_iter(in_c_blocks.chain(tables.eager.numbers.iter().copied()));
    lists.checked.retain(|&id| needed.contains(&id) || is_instance(id));
    Ok(())
}

/// Removes pending instantiations, which then stay undefined. `should_drop` gets the system header
/// that requests one, and the system header that defines its template.
pub fn drop_instantiations(
    file: &[u8],
    lists: &mut Lists,
    should_drop: impl Fn(&[u8], &[u8]) -> bool,
) -> Result<()> {
    let tables = Tables::read(Region::new(file))?;
    let headers = SystemHeaders::read(Region::new(file), &tables)?;
    lists.pending.retain(|&[id, location]| {
        let places = headers.at(location).zip(tables.location(id).and_then(|it| headers.at(it)));
        !places.is_some_and(|(user, template)| should_drop(user, template))
    });
    Ok(())
}
