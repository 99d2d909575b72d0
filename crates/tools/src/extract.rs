//! `offcc extract`: writes a file's GPU images into a folder.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use offcc_formats::device_code::{Format, Image, Unit};
use offcc_formats::offload_binary::OffloadKind;

use crate::flags::{Flags, Syntax, invalid};
use crate::input::Input;
use crate::output::{self, name_part};

const SYNTAX: Syntax = Syntax {
    usage: "Usage: offcc extract FILE [-o FOLDER] [OPTION]...\n\n\
        Writes the GPU images in FILE, decompressed, and prints their paths. Each option narrows\n\
        the choice to values that 'offcc inspect' shows.",
    flags: &[
        ("o", "FOLDER", "Where to write; made if missing (default .)"),
        ("index", "N,...", "Only the images with these numbers"),
        ("kind", "KIND,...", "Only cuda, hip, openmp or sycl"),
        ("arch", "ARCH,...", "Only these architectures; a processor alone matches any features"),
        ("format", "FORMAT,...", "Only cubin, ptx, hsaco, bitcode, ..."),
    ],
};

/// Leaves room in a file name for the input's stem.
const LONGEST_ARCH: usize = 48;

/// Writes the chosen images of a file.
pub fn extract(args: &[OsString], out: &mut dyn Write) -> Result<()> {
    let Some(flags) = SYNTAX.parse(args, out)? else { return Ok(()) };
    flags.at_most_operands(1)?;
    let choice = Choice::of(&flags)?;
    let input = Input::open(flags.operands.first().context("no input file")?)?;
    let folder = Path::new(flags.last("o").unwrap_or_default());
    // A first pass costs little, and refuses a damaged container before anything is written.
    let count = choice.each_in(&input, |_, _| Ok(()))?;
    ensure!(count > 0, "{} has no such GPU image that can be extracted", input.name());
    fs::create_dir_all(folder).with_context(|| format!("cannot create '{}'", folder.display()))?;
    choice.each_in(&input, |index, image| {
        let path = folder.join(file_name(&input.path, index, image));
        output::replace(&path, &image.contents()?)?;
        Ok(out.write_all(&[path.as_os_str().as_bytes(), b"\n"].concat())?)
    })?;
    Ok(())
}

/// The number makes it unique, and nothing in it can name another folder.
fn file_name(input: &Path, index: usize, image: &Image) -> OsString {
    let arch: String = crate::inspect::architecture(image).chars().take(LONGEST_ARCH).collect();
    let stem = input.file_stem().filter(|stem| *stem != "-").unwrap_or(OsStr::new("stdin"));
    let mut name = stem.to_owned();
    name.push(format!(".{index}.{}.{}", name_part(&arch), image.format.extension()));
    name
}

/// An empty list allows everything.
struct Choice {
    indices: Vec<usize>,
    kinds: Vec<OffloadKind>,
    archs: Vec<String>,
    formats: Vec<Format>,
}

impl Choice {
    fn of(flags: &Flags) -> Result<Self> {
        let format = |name: &str| Format::ALL.iter().copied().find(|format| format.name() == name);
        Ok(Self {
            indices: values(flags, "index", |text| text.parse().ok())?,
            kinds: values(flags, "kind", OffloadKind::named)?,
            archs: values(flags, "arch", |text| Some(text.to_owned()))?,
            formats: values(flags, "format", format)?,
        })
    }

    /// Returns how many images it visited.
    fn each_in(
        &self,
        input: &Input,
        mut visit: impl FnMut(usize, &Image) -> Result<()>,
    ) -> Result<usize> {
        let (mut index, mut count) = (0, 0);
        input.each_unit(|_, unit| {
            for image in &unit.images {
                index += 1;
                if self.includes(index, unit, image) && !image.is_scrambled() {
                    count += 1;
                    visit(index, image)?;
                }
            }
            Ok(())
        })?;
        Ok(count)
    }

    fn includes(&self, index: usize, unit: &Unit, image: &Image) -> bool {
        let arch = crate::inspect::architecture(image);
        let is_arch = |wanted: &String| wanted == arch || arch.split(':').next() == Some(wanted);
        (self.indices.is_empty() || self.indices.contains(&index))
            && (self.kinds.is_empty() || self.kinds.contains(&unit.kind))
            && (self.archs.is_empty() || self.archs.iter().any(is_arch))
            && (self.formats.is_empty() || self.formats.contains(&image.format))
    }
}

fn values<T>(flags: &Flags, name: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Vec<T>> {
    let parse = |text: &OsStr| text.to_str().and_then(&parse).with_context(|| invalid(name, text));
    flags.list(name).into_iter().map(parse).collect()
}
