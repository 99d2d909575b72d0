//! The lists of declarations that every user of a precompiled header loads, needed or not.

use std::collections::HashSet;

use anyhow::Result;
use offcc_formats::Region;
use offcc_formats::bitcode::stream::Writer;

use super::system_headers::SystemHeaders;
use super::tables::{
    DECLARATIONS_TO_CHECK, EAGER_DECLARATIONS, PENDING_INSTANTIATIONS, Removal, Tables,
};
use super::unknown_layout;

/// IDs of declarations.
pub struct Lists {
    /// The code generator gets these before the source's, in this order.
    pub eager: Vec<u64>,
    /// The search for deferred diagnostics starts from these, at the end of the source.
    pub checked: Vec<u64>,
    /// The instances of templates that are left to make, each with the location that needed it.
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
        let whole = Region::new(file);
        let tables = Tables::read(whole)?;
        let ast = tables.ast.filter(|ast| ast.body.offset() + ast.body.size() == whole.size());
        let ast = ast.ok_or_else(unknown_layout)?;
        let old = Removal::of(&[&tables.eager, &tables.checked, &tables.pending])?;
        let mut writer = Writer::continuing(ast)?;
        writer.plain_record(EAGER_DECLARATIONS, &self.eager);
        writer.plain_record(DECLARATIONS_TO_CHECK, &self.checked);
        writer.plain_record(PENDING_INSTANTIATIONS, self.pending.as_flattened());
        let (start, body) = (ast.body.offset() as usize, writer.take_body());

        // The word before a block's body is its length.
        file.truncate(start - 4);
        file.extend((body.len() as u32 / 4).to_le_bytes());
        file.extend(body);
        old.iter().for_each(|record| record.apply(file));
        Ok(())
    }
}

/// Shortens the list of functions from which CUDA and HIP look for deferred errors, all of which
/// Clang loads.
///
/// The search starts only at functions that are emitted. So those stay, and templates'
/// instances, which a source can make so. C functions stay because the code generator calls some by
/// name, such as `__muldc3`, and knows an inline one only if it is loaded.
pub fn drop_idle_checks(file: &[u8], lists: &mut Lists) -> Result<()> {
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
    lists.checked.retain(|&id| needed.contains(&id) || is_instance(id));
    Ok(())
}

/// Takes idle instances off the list of those to make, so that they stay undefined. `is_idle` gets the
/// names of the system headers that ask for one and that define its template.
pub fn drop_instantiations(
    file: &[u8],
    lists: &mut Lists,
    is_idle: impl Fn(&[u8], &[u8]) -> bool,
) -> Result<()> {
    let tables = Tables::read(Region::new(file))?;
    let headers = SystemHeaders::read(Region::new(file), &tables)?;
    lists.pending.retain(|&[id, location]| {
        let places = headers.at(location).zip(tables.location(id).and_then(|it| headers.at(it)));
        !places.is_some_and(|(user, template)| is_idle(user, template))
    });
    Ok(())
}
