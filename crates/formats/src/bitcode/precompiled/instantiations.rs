//! The list of templates' instances that every user of a precompiled header is left to make.

use super::tables::{Tables, chunks_of, overwrite};
use super::{describe, find_sources};
use crate::bitcode::stream::BlockInfo;
use crate::{Region, Result};

const FILE_ENTRY: u64 = 1;
/// The table of files counts from the first valid location.
const FIRST_LOCATION: u64 = 2;

/// Takes idle instances off the list, all but a filler or two, so that they stay undefined. `is_idle` gets
/// the names of the system headers that ask for one and that define its template.
///
/// Fails, with `file` as it was, if the layout is not that of Clang 19 to 22.
pub fn drop_instantiations(file: &mut [u8], is_idle: impl Fn(&[u8], &[u8]) -> bool) -> Result<()> {
    let tables = Tables::read(Region::new(file))?;
    let headers = SystemHeaders::read(Region::new(file), &tables)?;
    let (mut numbers, mut filler) = (Vec::new(), None);
    for &[id, location] in tables.pending.numbers.as_chunks().0 {
        let places = headers.at(location).zip(tables.location(id).and_then(|it| headers.at(it)));
        let mut listed = id;
        // The list cannot shrink, but Clang passes over an instance that it has made already. So an
        // idle one stays, and fills each later place that is wide enough for its number.
        if places.is_some_and(|(user, template)| is_idle(user, template)) {
            listed = filler.filter(|&filler| chunks_of(filler) <= chunks_of(id)).unwrap_or(id);
            filler = Some(listed);
        }
        numbers.extend([(listed, chunks_of(id)), (location, chunks_of(location))]);
    }
    if let Some(start) = tables.pending.plain_numbers_at {
        overwrite(file, start, numbers.into_iter());
    }
    Ok(())
}

/// Each reading of one: its first offset, the offset after it, and its name.
struct SystemHeaders(Vec<(u64, u64, Vec<u8>)>);

impl SystemHeaders {
    fn read(file: Region<'_>, tables: &Tables<'_>) -> Result<Self> {
        let unknown = || file.error(0, "not a precompiled header of a known layout");
        let (mut sources, mut readings) = (Vec::new(), Vec::new());
        find_sources(file)?.ok_or_else(unknown)?.0.records(&BlockInfo::default(), |record| {
            sources.extend(describe(&record));
            Ok(())
        })?;
        tables.source_manager.ok_or_else(unknown)?.records(&BlockInfo::default(), |record| {
            // After the offset come the includer, the kind of header, a flag and the file's ID.
            if let (FILE_ENTRY, &[offset, _, 1 | 2, _, id, ..]) = (record.code, &record.numbers[..])
            {
                let source = sources.get(id.wrapping_sub(1) as usize).ok_or_else(unknown)?;
                let start = offset.saturating_add(FIRST_LOCATION);
                readings.push((start, start.saturating_add(source.size), source.name.clone()));
            }
            Ok(())
        })?;
        Ok(Self(readings))
    }

    /// A location's lowest bit says that it lies in a macro's expansion, and the rest is its offset.
    fn at(&self, location: u64) -> Option<&[u8]> {
        let offset = location.is_multiple_of(2).then_some(location / 2)?;
        let (_, end, name) = self.0[..self.0.partition_point(|it| it.0 <= offset)].last()?;
        (offset < *end).then_some(name)
    }
}
