//! `offcc packager`: the command line of `clang-offload-packager` and `llvm-offload-binary`.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use offcc_cli::commands;
use offcc_formats::elf::{self, DeviceSection, Elf};
use offcc_formats::offload_binary::{self, Entry, HipNumber, ImageKind, OffloadKind};
use offcc_formats::{Region, archive, bitcode};

use crate::flags::{Flags, invalid, split_at_equals};
use crate::input::Input;
use crate::output::{self, Staged, sanitize_file_name};

/// The last LLVM release in which HIP's offload kind has the number 3.
const LAST_WITH_HIP_3: u32 = 20;

/// Packs or extracts offload binaries, as `llvm-offload-binary` does.
pub fn packager(
    args: &[OsString],
    out: &mut dyn Write,
    warn: &mut dyn FnMut(String),
) -> Result<()> {
    let Some(flags) = Flags::parse(commands::packager(), args, out)? else { return Ok(()) };
    let images = flags.all("image").map(Image::parse).collect::<Result<Vec<_>>>()?;
    let hip = match flags.number("llvm-version")? {
        Some(..=LAST_WITH_HIP_3) => HipNumber::Three,
        _ => HipNumber::Four,
    };
    match (flags.last("o"), flags.last("FILE")) {
        (Some(destination), None) => pack(&images, hip, destination, out),
        (None, Some(path)) => {
            extract(&Input::open(path)?, images, flags.switch("archive")?, out, warn)
        }
        _ => bail!("expected either '-o' to pack, or a file to extract from"),
    }
}

/// The value of one `--image`.
#[derive(Default)]
struct Image<'a> {
    files: Vec<&'a Path>,
    kind: Option<OffloadKind>,
    /// The values of a repeated key are joined with commas.
    strings: BTreeMap<&'a str, Vec<u8>>,
}

impl<'a> Image<'a> {
    fn parse(text: &'a OsStr) -> Result<Self> {
        let mut image = Self::default();
        for pair in text.as_bytes().split(|&byte| byte == b',').filter(|pair| !pair.is_empty()) {
            let (key, value) = split_at_equals(pair);
            let value = value.unwrap_or_default();
            match str::from_utf8(key).with_context(|| invalid("image", text))? {
                "file" => image.files.push(Path::new(OsStr::from_bytes(value))),
                "kind" => {
                    let kind = OffloadKind::named(&String::from_utf8_lossy(value));
                    image.kind = Some(kind.unwrap_or(OffloadKind::Other(0)));
                }
                key => {
                    let joined = image.strings.get(key).map(|old| [old, &b","[..], value].concat());
                    image.strings.insert(key, joined.unwrap_or_else(|| value.into()));
                }
            }
        }
        Ok(image)
    }

    fn entry(&'a self, file: &'a Input) -> Entry<'a> {
        let mut strings: Vec<_> = self.strings.iter().map(|(&k, v)| (k, v.as_slice())).collect();
        // Put `feature` first. For the keys that Clang passes, that reproduces the order of LLVM's
        // hash table, so the output is the same to the byte.
        strings.sort_by_key(|&(key, _)| key != "feature");
        let image_kind = match file.path.extension() {
            _ if bitcode::is_bitcode(file.bytes()) => ImageKind::BITCODE,
            extension => ImageKind::of_extension(extension.unwrap_or_default().as_bytes()),
        };
        let offload_kind = self.kind.unwrap_or(OffloadKind::Other(0));
        Entry { offload_kind, image_kind, strings, image: file.region() }
    }

    fn selects(&self, entry: &Entry) -> bool {
        self.kind.is_none_or(|kind| kind == entry.offload_kind)
            && self.strings.iter().all(|(key, value)| entry.string(key).as_bytes() == value)
    }
}

fn pack(images: &[Image], hip: HipNumber, destination: &OsStr, out: &mut dyn Write) -> Result<()> {
    let mut files = Vec::new();
    for image in images {
        ensure!(!image.files.is_empty(), "each '--image' needs a 'file'");
        for path in &image.files {
            files.push((image, Input::open(path)?));
        }
    }
    output::write(destination, out, |package| {
        let mut entries = files.iter().map(|(image, file)| image.entry(file));
        entries.try_for_each(|entry| offload_binary::write(package, &entry, hip))
    })
}

/// An image that a selection matched.
struct Found {
    /// The name of the object or the archive member that held it.
    source: OsString,
    /// What follows the input's stem in a generated file name.
    ending: String,
    bytes: Vec<u8>,
}

fn extract(
    input: &Input,
    mut wanted: Vec<Image>,
    archives: bool,
    out: &mut dyn Write,
    warn: &mut dyn FnMut(String),
) -> Result<()> {
    if wanted.is_empty() {
        wanted.push(Image::default());
    }
    let at_most_one_file = wanted.iter().all(|image| image.files.len() <= 1);
    ensure!(at_most_one_file, "to extract, each '--image' takes at most one 'file'");
    let all_named = wanted.iter().all(|image| !image.files.is_empty());
    ensure!(all_named || !archives, "with '--archive', each '--image' needs a 'file'");

    // LLVM's tool succeeds in these cases, so they are not errors.
    let mut warn = |path: &Path, message| warn(format!("'{}': {message}", path.display()));
    let (mut staged, mut unnamed) = (Vec::new(), Vec::new());
    for (image, found) in wanted.iter().zip(select(input, &wanted)?) {
        match (image.files.first(), found.last()) {
            (None, _) => unnamed.extend(found),
            (Some(path), None) => warn(path, "no image matches, so it is not written"),
            (Some(path), Some(_)) if archives => {
                let members: Vec<_> =
                    found.iter().map(|f| (f.source.as_bytes(), &f.bytes[..])).collect();
                staged.push(output::stage(path, out, |file| archive::write(file, &members))?);
            }
            (Some(path), Some(last)) => {
                if found.len() > 1 {
                    warn(path, "several images match, so it gets the last");
                }
                staged.push(output::stage(path, out, |file| file.write_all(&last.bytes))?);
            }
        }
    }
    for found in unnamed {
        let mut name = input.path.file_stem().unwrap_or_default().to_owned();
        name.push(&found.ending);
        output::replace(Path::new(&name), &found.bytes)?;
    }
    staged.into_iter().try_for_each(Staged::commit)
}

fn select(input: &Input, wanted: &[Image]) -> Result<Vec<Vec<Found>>> {
    let mut selections: Vec<Vec<Found>> = wanted.iter().map(|_| Vec::new()).collect();
    input.each_object(|member, file| {
        let source = member.unwrap_or(&input.path).file_name().unwrap_or_default();
        each_entry(file, |entry| {
            for (_, found) in wanted.iter().zip(&mut selections).filter(|(w, _)| w.selects(&entry))
            {
                let (triple, arch, index) = (entry.triple(), entry.arch(), found.len());
                let ending = format!("-{triple}-{arch}.{index}.{}", entry.image_kind.extension());
                let bytes = entry.image.bytes().into();
                found.push(Found {
                    source: source.into(),
                    ending: sanitize_file_name(&ending),
                    bytes,
                });
            }
        })
    })?;
    Ok(selections)
}

fn each_entry(file: Region, mut visit: impl FnMut(Entry)) -> Result<()> {
    let mut read = |binaries: Region| {
        offload_binary::read(binaries).map(|entries| entries.into_iter().for_each(&mut visit))
    };
    if file.bytes().starts_with(offload_binary::MAGIC) {
        read(file)?;
    } else if file.bytes().starts_with(elf::MAGIC) {
        Elf::parse(file)?.device_sections(DeviceSection::OffloadBinaries).try_for_each(read)?;
    } else if bitcode::is_bitcode(file.bytes()) {
        let sections = bitcode::device_sections(file)?;
        for section in sections.iter().filter(|s| s.kind == DeviceSection::OffloadBinaries) {
            read(Region::new(&section.bytes))
                .map_err(|e| e.in_data_decoded_from(section.offset))?;
        }
    }
    Ok(())
}
