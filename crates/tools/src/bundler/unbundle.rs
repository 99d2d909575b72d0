//! Listing bundles and taking them apart, alone or in archives.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use offcc_formats::bundle::{self, Entry, EntryId, Stored};
use offcc_formats::elf::{self, Elf};
use offcc_formats::{Region, archive};

use super::{FileType, refuse_conflicts};
use crate::input::Input;
use crate::output::{self, Staged};

pub(super) fn list(input: &Input, file_type: FileType, out: &mut dyn Write) -> Result<()> {
    let mut ids = Vec::new();
    input.each_object(|_, file| {
        if matches!(file_type, FileType::Text(_)) || !bundle::is_bundle(file.bytes()) {
            return with_contents(file, file_type, |contents| {
                ids.extend(contents.entries.iter().map(|entry| entry.id.to_owned()));
                Ok(())
            });
        }
        for stored in bundle::walk(file)? {
            match stored {
                Stored::Plain(entries) => ids.extend(entries.iter().map(|e| e.id.to_owned())),
                Stored::Compressed(packed) => ids.extend(packed.list()?.into_iter().map(|e| e.id)),
            }
        }
        Ok(())
    })?;
    Ok(ids.iter().try_for_each(|id| writeln!(out, "{id}"))?)
}

/// What a file holds, if it is a bundle.
struct Contents<'a> {
    entries: Vec<Entry<'a>>,
    /// For the object form, the file that is the host's entry.
    object: Option<Elf<'a>>,
}

/// Calls `visit` with the entries of `file`. They cannot be returned, because they may point into
/// bytes that are decompressed here.
fn with_contents<T>(
    file: Region,
    file_type: FileType,
    visit: impl FnOnce(&Contents) -> Result<T>,
) -> Result<T> {
    let read_plain = |plain| match file_type {
        FileType::Text(comment) => bundle::read_text(plain, comment),
        _ => bundle::read_binary(plain),
    };
    let may_be_object = matches!(file_type, FileType::Object | FileType::Archive);
    if may_be_object && file.bytes().starts_with(elf::MAGIC) {
        let object = Elf::parse(file)?;
        return visit(&Contents { entries: bundle::read_object(&object)?, object: Some(object) });
    } else if !bundle::is_bundle(file.bytes()) {
        let is_text = matches!(file_type, FileType::Text(_));
        let entries = if is_text { read_plain(file)? } else { Vec::new() };
        return visit(&Contents { entries, object: None });
    }
    let bundles = bundle::walk(file)?;
    let expanded = bundles.iter().map(|stored| match stored {
        Stored::Plain(_) => Ok(Vec::new()),
        Stored::Compressed(packed) => packed.decompress(),
    });
    let expanded = expanded.collect::<Result<Vec<_>, _>>()?;
    let mut entries = Vec::new();
    for (stored, bytes) in bundles.into_iter().zip(&expanded) {
        entries.extend(match stored {
            Stored::Plain(entries) => entries,
            Stored::Compressed(packed) => read_plain(Region::new(bytes))
                .map_err(|error| error.in_data_decoded_from(packed.stored().offset()))?,
        });
    }
    visit(&Contents { entries, object: None })
}

impl Contents<'_> {
    fn ids(&self) -> Result<Vec<EntryId>> {
        Ok(self.entries.iter().map(|entry| entry.id.parse()).collect::<Result<_, _>>()?)
    }

    fn write(&self, entry: &Entry, id: &EntryId, out: &mut dyn Write) -> io::Result<()> {
        match &self.object {
            Some(object) if id.is_host() => bundle::write_host_object(out, object),
            _ => out.write_all(entry.data.bytes()),
        }
    }
}

pub(super) struct Request<'a> {
    pub(super) targets: &'a [EntryId],
    pub(super) outputs: &'a [&'a OsStr],
    pub(super) allows_missing: bool,
    pub(super) hip_openmp_compatible: bool,
}

impl Request<'_> {
    pub(super) fn unbundle(&self, input: &Input, of: FileType, out: &mut dyn Write) -> Result<()> {
        let staged = with_contents(input.region(), of, |contents| {
            let ids = contents.ids()?;
            let found: Vec<_> = self.targets.iter().map(|want| self.best(&ids, want)).collect();
            self.refuse_missing(found.iter().map(Option::is_some))?;
            let outputs = self.outputs.iter().zip(self.targets).zip(&found);
            let staged = outputs.map(|((path, target), index)| {
                output::stage(path, out, |file| match *index {
                    Some(index) => contents.write(&contents.entries[index], &ids[index], file),
                    // As in LLVM, a file with none of the targets is taken for a plain host file.
                    None if target.is_host() && found.iter().all(Option::is_none) => {
                        file.write_all(input.bytes())
                    }
                    None => Ok(()),
                })
            });
            staged.collect::<Result<Vec<_>>>()
        });
        staged.with_context(|| input.name())?.into_iter().try_for_each(Staged::commit)
    }

    /// The first entry that matches `target`. With `--hip-openmp-compatible`, an entry of the other
    /// kind is the fallback.
    fn best(&self, ids: &[EntryId], target: &EntryId) -> Option<usize> {
        let first = |hip_openmp_compatible| {
            ids.iter().position(|id| id.serves(target, hip_openmp_compatible))
        };
        first(false).or_else(|| first(self.hip_openmp_compatible))
    }

    fn refuse_missing(&self, found: impl Iterator<Item = bool>) -> Result<()> {
        let missing = self.targets.iter().zip(found).filter(|(_, found)| !found);
        let missing: Vec<_> = missing.map(|(target, _)| target.to_string()).collect();
        ensure!(self.allows_missing || missing.is_empty(), "no code for {}", missing.join(", "));
        Ok(())
    }

    /// Writes, for each target, an archive of all the payloads that serve it.
    pub(super) fn unbundle_archive(
        &self,
        input: &Input,
        check: bool,
        out: &mut dyn Write,
    ) -> Result<()> {
        ensure!(archive::is_archive(input.bytes()), "{} is not an archive", input.name());
        let mut archives = vec![Vec::new(); self.targets.len()];
        input.each_object(|member, file| {
            with_contents(file, FileType::Archive, |contents| {
                let ids = contents.ids()?;
                if check {
                    refuse_conflicts(&ids)?;
                }
                for (entry, id) in contents.entries.iter().zip(&ids) {
                    let wanting = self.targets.iter().zip(&mut archives);
                    for (_, members) in
                        wanting.filter(|(t, _)| id.serves(t, self.hip_openmp_compatible))
                    {
                        let mut payload = Vec::new();
                        contents.write(entry, id, &mut payload)?;
                        members
                            .push((member_name(member.unwrap_or(&input.path), entry, id), payload));
                    }
                }
                Ok(())
            })
        })?;
        let found = archives.iter().map(|members| !members.is_empty());
        self.refuse_missing(found).with_context(|| input.name())?;
        let staged = self.outputs.iter().zip(&archives).map(|(path, members)| {
            let members: Vec<_> =
                members.iter().map(|(name, data)| (&name[..], &data[..])).collect();
            output::stage(path, out, |file| archive::write(file, &members))
        });
        staged.collect::<Result<Vec<_>>>()?.into_iter().try_for_each(Staged::commit)
    }
}

/// LLVM's name for an unbundled member, in which the stem does appear twice.
fn member_name(member: &Path, entry: &Entry, id: &EntryId) -> Vec<u8> {
    let stem = member.file_stem().unwrap_or_default().as_bytes();
    let ending: &[u8] = match id.target.processor() {
        processor if processor.contains("gfx") => b".bc",
        processor if processor.contains("sm_") => b".cubin",
        _ => &member.file_name().unwrap_or_default().as_bytes()[stem.len()..],
    };
    let name = [stem, b"-", entry.id.as_bytes(), stem, ending].concat();
    name.into_iter().map(|byte| if matches!(byte, b':' | b'/') { b'_' } else { byte }).collect()
}
