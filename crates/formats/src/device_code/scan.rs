//! Finds the units in a file by walking its containers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::bare::{self, NVPTX, SIGNATURE_SIZE, format_of};
use super::{Container, Format, Image, Source, Unit};
use crate::bundle::{self, Compressed, EntryId, Stored};
use crate::elf::{DeviceSection, Elf};
use crate::offload_binary::{self, OffloadKind};
use crate::{Error, Region, Result, bitcode, fatbin};

/// The units in a host object, shared library, executable, container or bare image; `None` for any
/// other kind of file. For an archive, scan each member that [`crate::archive::read`] gives.
///
/// Only headers are read, and of a compressed bundle only its start.
pub fn scan(file: Region<'_>) -> Result<Option<Vec<Unit<'_>>>> {
    let bytes = file.bytes();
    let units = if bytes.starts_with(fatbin::MAGIC) {
        fatbins(file)?
    } else if bytes.starts_with(offload_binary::MAGIC) {
        offload_binaries(file)?
    } else if bundle::is_bundle(bytes) {
        bundles(file)?
    } else {
        match format_of(bytes) {
            Format::Unknown => return Ok(None),
            Format::Elf => host_elf(&Elf::parse(file)?)?,
            Format::Bitcode if !is_for_a_gpu(file)? => host_bitcode(file)?,
            format => vec![bare_image(format, file)?],
        }
    };
    Ok(Some(units.into_iter().filter(|unit| !unit.images.is_empty()).collect()))
}

fn is_for_a_gpu(file: Region) -> Result<bool> {
    let module = &bitcode::read(file)?[0];
    Ok(["nvptx", "amdgcn", "spirv"].iter().any(|arch| module.triple().starts_with(arch)))
}

fn bare_image(format: Format, file: Region<'_>) -> Result<Unit<'_>> {
    let (triple, arch) = bare::target(format, file)?;
    let kind = match triple.split('-').nth(1) {
        Some("nvidia") => OffloadKind::Cuda,
        Some("amd") => OffloadKind::Hip,
        _ => OffloadKind::Other(0),
    };
    Ok(Unit::new(kind, Container::None, file.offset(), vec![Image::plain(&triple, &arch, file)]))
}

fn host_elf<'a>(elf: &Elf<'a>) -> Result<Vec<Unit<'a>>> {
    if elf.sections().is_empty() {
        return Err(elf.file.error(0, "the ELF file has no section table to find GPU code by"));
    }
    let mut units = plain_bundle(&bundle::read_object(elf)?)?;
    for section in elf.sections() {
        let Some(kind) = section.holds() else { continue };
        let is_link_input = kind == DeviceSection::RelocatableFatbins && !elf.is_relocatable();
        let found = device_section(kind, section.data())?;
        units.extend(found.into_iter().map(|unit| Unit { is_link_input, ..unit }));
    }
    Ok(units)
}

fn host_bitcode(file: Region) -> Result<Vec<Unit<'static>>> {
    let mut units = Vec::new();
    for section in bitcode::device_sections(file)? {
        let found = device_section(section.kind, Region::new(&section.bytes));
        for unit in found.map_err(|error| error.in_data_decoded_from(section.offset))? {
            let images = unit.images.into_iter().map(|image| image.decoded_from(section.offset));
            units.push(Unit::new(unit.kind, unit.container, section.offset, images.collect()));
        }
    }
    Ok(units)
}

fn device_section(kind: DeviceSection, data: Region<'_>) -> Result<Vec<Unit<'_>>> {
    match kind {
        DeviceSection::OffloadBinaries => offload_binaries(data),
        DeviceSection::Bundles => bundles(data),
        DeviceSection::Fatbins | DeviceSection::RelocatableFatbins => fatbins(data),
        DeviceSection::BundleEntry => Ok(Vec::new()),
    }
}

fn fatbins(region: Region<'_>) -> Result<Vec<Unit<'_>>> {
    let units = fatbin::walk(region)?.into_iter().map(|fatbin| {
        let images = fatbin.entries.into_iter().map(Image::in_fatbin).collect();
        Unit::new(OffloadKind::Cuda, Container::Fatbin, fatbin.offset, images)
    });
    Ok(units.collect())
}

/// Nothing marks where the images of one object end after `ld -r`, so a target that comes again
/// starts a new unit.
fn offload_binaries(region: Region<'_>) -> Result<Vec<Unit<'_>>> {
    let (mut units, mut open) = (Vec::new(), BTreeMap::<_, (usize, BTreeSet<_>)>::new());
    for entry in offload_binary::read(region)? {
        let (kind, image) = (entry.offload_kind, entry.image);
        let target = (entry.triple(), entry.arch(), entry.image_kind.0);
        let (index, targets) = open.entry(kind).or_default();
        if targets.is_empty() || !targets.insert(target) {
            (*index, *targets) = (units.len(), BTreeSet::from([target]));
            units.push(Unit::new(kind, Container::OffloadBinary, image.offset(), Vec::new()));
        }
        let images = &mut units[*index].images;
        if image.bytes().starts_with(fatbin::MAGIC) {
            images.extend(fatbins(image)?.into_iter().flat_map(|unit| unit.images));
        } else {
            images.push(Image::plain(entry.triple(), entry.arch(), image));
        }
    }
    Ok(units)
}

fn bundles(region: Region<'_>) -> Result<Vec<Unit<'_>>> {
    let mut units = Vec::new();
    for stored in bundle::walk(region)? {
        units.extend(match stored {
            Stored::Plain(entries) => plain_bundle(&entries)?,
            Stored::Compressed(bundle) => compressed_bundle(bundle)?,
        });
    }
    Ok(units)
}

fn plain_bundle<'a>(entries: &[bundle::Entry<'a>]) -> Result<Vec<Unit<'a>>> {
    by_kind(entries.iter().map(|entry| (entry.id, Image::plain("", "", entry.data))))
}

/// To save decompressing them all, the images are taken to have the format of the first.
fn compressed_bundle(bundle: Compressed<'_>) -> Result<Vec<Unit<'_>>> {
    let rows = bundle.list()?;
    let is_spirv = |id: &str| id.contains("-spirv");
    let others = rows.iter().filter(|row| !row.id.starts_with("host-") && !is_spirv(&row.id));
    let first = others.filter(|row| row.size > 0).map(|row| row.offset).min().unwrap_or(0);
    let format = format_of(&bundle.decompress_start(first + SIGNATURE_SIZE)?[first as usize..]);
    let (stored, whole) = (bundle.stored(), Arc::default());
    let total: u128 = rows.iter().map(|row| u128::from(row.size)).sum();
    by_kind(rows.iter().map(|row| {
        let range = row.offset as usize..(row.offset + row.size) as usize;
        let image = Image {
            format: if is_spirv(&row.id) { Format::Spirv } else { format },
            stored_size: (u128::from(stored.size()) * u128::from(row.size) / total.max(1)) as u64,
            size: row.size,
            compression: Some(bundle.method()),
            source: Source::Compressed(bundle, Arc::clone(&whole), range),
            ..Image::plain("", "", stored)
        };
        (row.id.as_str(), image)
    }))
}

/// Sets each image's target from its bundle entry ID, and makes one unit per offload kind.
fn by_kind<'a, 'b>(images: impl Iterator<Item = (&'b str, Image<'a>)>) -> Result<Vec<Unit<'a>>> {
    let mut units = BTreeMap::new();
    for (id, image) in images {
        let id: EntryId = id.parse().map_err(|error| Error::new(image.offset, error))?;
        let kind = match OffloadKind::named(&id.kind) {
            _ if id.is_host() || image.size == 0 => continue,
            _ if id.is_hip() || id.kind == "hcc" => OffloadKind::Hip,
            kind => kind.unwrap_or(OffloadKind::Other(0)),
        };
        let unit = Unit::new(kind, Container::Bundle, image.offset, Vec::new());
        let image = Image { triple: id.triple(), arch: id.target.to_string(), ..image };
        units.entry(kind).or_insert(unit).images.push(image);
    }
    Ok(units.into_values().collect())
}

impl<'a> Unit<'a> {
    fn new(kind: OffloadKind, container: Container, offset: u64, images: Vec<Image<'a>>) -> Self {
        Self { kind, container, offset, is_link_input: false, images }
    }
}

impl<'a> Image<'a> {
    fn plain(triple: &str, arch: &str, data: Region<'a>) -> Self {
        Self {
            triple: triple.into(),
            arch: arch.into(),
            format: format_of(data.bytes()),
            offset: data.offset(),
            stored_size: data.size(),
            size: data.size(),
            compression: None,
            source: Source::Plain(data),
        }
    }

    fn in_fatbin(entry: fatbin::Entry<'a>) -> Self {
        Self {
            triple: NVPTX.into(),
            arch: entry.arch(),
            format: match entry.kind() {
                fatbin::Kind::Cubin => Format::Cubin,
                fatbin::Kind::Ptx => Format::Ptx,
                fatbin::Kind::LtoIr => Format::LtoIr,
                fatbin::Kind::Other(_) => Format::Unknown,
            },
            offset: entry.stored().offset(),
            stored_size: entry.stored().size(),
            size: entry.size(),
            compression: entry.compression(),
            source: Source::Fatbin(entry),
        }
    }

    /// Copies the image's contents, so that it no longer borrows the bytes decoded from bitcode.
    fn decoded_from(self, offset: u64) -> Image<'static> {
        let contents = self.contents().map_err(|error| error.in_data_decoded_from(offset));
        let source = Source::Decoded(contents.map(Vec::from));
        let Self { triple, arch, format, stored_size, size, compression, .. } = self;
        Image { triple, arch, format, offset, stored_size, size, compression, source }
    }
}
