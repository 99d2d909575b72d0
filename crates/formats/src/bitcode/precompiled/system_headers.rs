//! Finds the system header in which a location of a precompiled header lies.

use super::tables::{FIRST_LOCATION, Tables};
use super::{describe, find_sources, unknown_layout};
use crate::bitcode::stream::BlockInfo;
use crate::{Region, Result};

const FILE_ENTRY: u64 = 1;

/// For each declaration in `ids`, the system header that spells its name. A name that a macro
/// spells has none.
pub fn system_headers_of(file: &[u8], ids: &[u64]) -> Result<Vec<Option<Vec<u8>>>> {
    let tables = Tables::read(Region::new(file))?;
    let headers = SystemHeaders::read(Region::new(file), &tables)?;
    Ok(ids.iter().map(|&id| Some(headers.at(tables.location(id)?)?.to_vec())).collect())
}

/// Each reading of a system header: its first offset, the offset after it, and its name.
pub(super) struct SystemHeaders(Vec<(u64, u64, Vec<u8>)>);

impl SystemHeaders {
    pub(super) fn read(file: Region<'_>, tables: &Tables<'_>) -> Result<Self> {
        let unknown = || unknown_layout(file);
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
    pub(super) fn at(&self, location: u64) -> Option<&[u8]> {
        let offset = location.is_multiple_of(2).then_some(location / 2)?;
        let (_, end, name) = self.0[..self.0.partition_point(|it| it.0 <= offset)].last()?;
        (offset < *end).then_some(name)
    }
}
