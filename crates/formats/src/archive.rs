//! Static libraries. All `ar` dialects are read, thin ones too; GNU's is written.

use std::collections::HashMap;
use std::io::{self, Write};

use object::read::archive::ArchiveFile;

use crate::elf::{self, Elf};
use crate::{Region, Result, bitcode};

const MAGIC: &[u8] = b"!<arch>\n";
const THIN_MAGIC: &[u8] = b"!<thin>\n";
const HEADER_SIZE: u64 = 60;
const LONGEST_NAME: usize = 4096;

/// A file in an archive.
#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    /// The name. In a thin archive it is a path, relative to the archive's folder.
    pub name: &'a [u8],
    /// The contents, unless the archive is thin.
    pub data: Option<Region<'a>>,
}

/// Whether `bytes` start like an archive.
pub fn is_archive(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) || bytes.starts_with(THIN_MAGIC)
}

/// The members, without the symbol and name tables.
pub fn read(file: Region<'_>) -> Result<Vec<Member<'_>>> {
    if !is_archive(file.bytes()) {
        return Err(file.error(0, "expected an archive"));
    }
    let damaged = |at, error| file.error(at, format_args!("damaged archive: {error}"));
    let mut at = MAGIC.len() as u64;
    let archive = ArchiveFile::parse(file.bytes()).map_err(|error| damaged(at, error))?;
    // The `object` crate skips the symbol index, so it would take a file that is truncated after
    // the index for an empty archive.
    if archive.members().next().is_none() && file.size() > at {
        let count =
            archive.symbols().map_err(|error| damaged(at, error))?.map_or(0, Iterator::count);
        if count > 0 {
            return Err(file.error(file.size(), "truncated archive: an index, but no members"));
        }
    }
    let mut members = Vec::new();
    for member in archive.members() {
        let member = member.map_err(|error| damaged(at, error))?;
        if member.name().len() > LONGEST_NAME {
            return Err(file.error(at, "damaged archive: a member's name is longer than any path"));
        }
        let (start, size) = member.file_range();
        let data = (!member.is_thin()).then(|| file.part(start, size, "archive member"));
        at = if member.is_thin() { at + HEADER_SIZE } else { start.saturating_add(size) };
        members.push(Member { name: member.name(), data: data.transpose()? });
    }
    Ok(members)
}

/// Writes names and contents as LLVM does: with no dates or owners, and with an index of the symbols
/// that the ELF and bitcode members define.
pub fn write(out: &mut dyn Write, members: &[(&[u8], &[u8])]) -> io::Result<()> {
    let (names, long_names) = name_fields(members)?;
    let symbols = members.iter().map(|(_, data)| defined_symbols(Region::new(data)));
    let symbols = symbols.collect::<Result<Vec<_>>>()?;
    let stored = |data: &[u8]| HEADER_SIZE + data.len().next_multiple_of(2) as u64;
    let mut offsets = vec![if long_names.is_empty() { 0 } else { stored(&long_names) }];
    for (_, data) in members {
        offsets.push(offsets[offsets.len() - 1] + stored(data));
    }

    out.write_all(MAGIC)?;
    if symbols.iter().any(Option::is_some) {
        let narrow = index(&symbols, &offsets, 4);
        match u32::try_from(MAGIC.len() as u64 + stored(&narrow) + offsets[members.len()]) {
            Ok(_) => write_member(out, b"/", Some(0), &narrow)?,
            Err(_) => write_member(out, b"/SYM64/", Some(0), &index(&symbols, &offsets, 8))?,
        }
    }
    if !long_names.is_empty() {
        write_member(out, b"//", None, &long_names)?;
    }
    let mut members = names.iter().zip(members);
    members.try_for_each(|(name, (_, data))| write_member(out, name, Some(644), data))
}

/// Each header's name field, and the table of the names that do not fit one.
fn name_fields(members: &[(&[u8], &[u8])]) -> io::Result<(Vec<Vec<u8>>, Vec<u8>)> {
    let (mut fields, mut table, mut placed) = (Vec::new(), Vec::new(), HashMap::new());
    for &(name, _) in members {
        if name.is_empty() || name.contains(&b'\n') {
            let message = format!("an archive member cannot be named '{}'", name.escape_ascii());
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        } else if name.len() < 16 && !name.contains(&b'/') {
            fields.push([name, b"/"].concat());
        } else {
            let offset = *placed.entry(name).or_insert(table.len());
            if offset == table.len() {
                table.extend([name, b"/\n"].concat());
            }
            fields.push(format!("/{offset}").into());
        }
    }
    table.resize(table.len().next_multiple_of(2), b'\n');
    Ok((fields, table))
}

/// `None` for a file that cannot have symbols.
fn defined_symbols(file: Region<'_>) -> Result<Option<Vec<&[u8]>>> {
    Ok(if file.bytes().starts_with(elf::MAGIC) {
        let symbols = Elf::parse(file)?.symbols()?.into_iter();
        Some(symbols.filter(|s| s.is_global() && s.is_defined()).map(|s| s.name()).collect())
    } else if bitcode::is_bitcode(file.bytes()) {
        let modules = bitcode::read(file)?;
        let symbols = modules.iter().flat_map(bitcode::Module::symbols);
        Some(symbols.filter(|s| s.is_global() && s.is_defined()).map(|s| s.name()).collect())
    } else {
        None
    })
}

/// A count, each symbol's member as a big-endian offset, then the names. `offsets` count from the
/// end of the index.
fn index(symbols: &[Option<Vec<&[u8]>>], offsets: &[u64], width: usize) -> Vec<u8> {
    let (mut owners, mut names) = (Vec::new(), Vec::new());
    for (symbols, offset) in symbols.iter().zip(offsets) {
        for name in symbols.iter().flatten() {
            owners.push(offset);
            names.extend([name, &b"\0"[..]].concat());
        }
    }
    names.resize(if names.is_empty() { 4 } else { names.len().next_multiple_of(2) }, 0);
    let end = HEADER_SIZE + (MAGIC.len() + width * (1 + owners.len()) + names.len()) as u64;
    let numbers = [owners.len() as u64].into_iter().chain(owners.iter().map(|&at| end + at));
    numbers
        .flat_map(|number| number.to_be_bytes().into_iter().skip(8 - width))
        .chain(names)
        .collect()
}

fn write_member(
    out: &mut dyn Write,
    name: &[u8],
    mode: Option<u32>,
    data: &[u8],
) -> io::Result<()> {
    let owner = mode.map_or(String::new(), |mode| format!("{0:<12}{0:<6}{0:<6}{mode}", 0));
    let rest = format!("{:1$}{owner:<32}{2:<10}`\n", "", 16 - name.len(), data.len());
    if (name.len() + rest.len()) as u64 != HEADER_SIZE {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "an archive member is too large"));
    }
    out.write_all(&[name, rest.as_bytes()].concat())?;
    out.write_all(data)?;
    out.write_all(&b"\n"[..data.len() % 2])
}
