//! Finds the system header in which a location of a precompiled header lies.

use std::ops::Range;

use anyhow::Result;
use offcc_formats::Region;
use offcc_formats::bitcode::stream::BlockInfo;

use super::tables::{FIRST_LOCATION, Tables};
use super::{describe, find_sources, unknown_layout};

const FILE_ENTRY: u64 = 1;

/// The system header that holds the name of each declaration in `ids`. If the name comes from a
/// macro expansion, the header is unknown: the result is an empty name if only system headers were
/// open, and otherwise `None`.
pub fn system_headers_of(file: &[u8], ids: &[u64]) -> Result<Vec<Option<Vec<u8>>>> {
    let tables = Tables::read(Region::new(file))?;
    let headers = SystemHeaders::read(Region::new(file), &tables)?;
    let header = |location| headers.at(location).or_else(|| headers.of_macro_at(location));
    Ok(ids.iter().map(|&id| Some(header(tables.location(id)?)?.to_vec())).collect())
}

/// Every inclusion of a file, sorted by offset.
pub(super) struct SystemHeaders(Vec<Inclusion>);

/// One inclusion of a file, which Clang calls a `FileID`.
struct Inclusion {
    offsets: Range<u64>,
    name: Vec<u8>,
    is_system: bool,
    /// Whether this file, or one on its include stack, is a user's header.
    is_within_user_header: bool,
}

impl SystemHeaders {
    pub(super) fn read(file: Region<'_>, tables: &Tables<'_>) -> Result<Self> {
        let (input_files, _) = find_sources(file)?.ok_or_else(unknown_layout)?;
        let mut sources = Vec::new();
        input_files.records(&BlockInfo::default(), |record| {
            sources.extend(describe(&record));
            Ok(())
        })?;
        let source_manager = tables.source_manager.ok_or_else(unknown_layout)?;
        let mut entries = Vec::new();
        source_manager.records(&BlockInfo::default(), |record| {
            if record.code == FILE_ENTRY {
                entries.push(record.numbers);
            }
            Ok(())
        })?;

        let mut this = Self(Vec::new());
        for entry in entries {
            // The fields are the offset, the location of the `#include`, the `CharacteristicKind`, a
            // flag and the input file's ID.
            let [offset, include, kind, _, id, ..] = entry[..] else { continue };
            let source = sources.get(id.wrapping_sub(1) as usize).ok_or_else(unknown_layout)?;
            let start = offset.saturating_add(FIRST_LOCATION);
            let (is_system, is_main_file) = (matches!(kind, 1 | 2), include == 0);
            let has_user_includer =
                this.inclusion_at(include).is_some_and(|it| it.is_within_user_header);
            this.0.push(Inclusion {
                offsets: start..start.saturating_add(source.size),
                name: source.name.clone(),
                is_system,
                is_within_user_header: !is_system && !is_main_file || has_user_includer,
            });
        }
        Ok(this)
    }

    pub(super) fn at(&self, location: u64) -> Option<&[u8]> {
        self.inclusion_at(location).filter(|it| it.is_system).map(|it| &it.name[..])
    }

    /// A macro is expanded in the file that was entered last, or in one that includes that.
    fn of_macro_at(&self, location: u64) -> Option<&[u8]> {
        let last = self.last_entered(location).filter(|_| is_in_macro(location))?;
        (last.is_system && !last.is_within_user_header).then_some(b"")
    }

    fn inclusion_at(&self, location: u64) -> Option<&Inclusion> {
        let inclusion = self.last_entered(location).filter(|_| !is_in_macro(location))?;
        inclusion.offsets.contains(&(location / 2)).then_some(inclusion)
    }

    fn last_entered(&self, location: u64) -> Option<&Inclusion> {
        self.0[..self.0.partition_point(|it| it.offsets.start <= location / 2)].last()
    }
}

/// The lowest bit of a stored location marks a macro expansion, and the rest is its offset.
fn is_in_macro(location: u64) -> bool {
    location % 2 == 1
}
