//! `offcc extract`: writes a file's GPU images into a folder.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use offcc_cli::commands;
use offcc_formats::device_code::{Format, Image, Unit};
use offcc_formats::offload_binary::OffloadKind;

use crate::flags::{Flags, invalid};
use crate::input::Input;
use crate::output::{self, sanitize_file_name};

/// The architecture is cut to this length, to leave room in the file name for the input's stem.
const LONGEST_ARCH: usize = 48;

/// Writes the chosen images of a file.
pub fn extract(args: &[OsString], out: &mut dyn Write) -> Result<()> {
    let Some(flags) = Flags::parse(commands::extract(), args, out)? else { return Ok(()) };
    let filter = Filter::of(&flags)?;
    let input = Input::open(flags.required("FILE"))?;
    let folder = Path::new(flags.last("o").unwrap_or_default());
    // Count the images first, so that a corrupt container fails before any file is written.
    let count = filter.each_in(&input, |_, _| Ok(()))?;
    ensure!(count > 0, "{} has no such GPU image that can be extracted", input.name());
    fs::create_dir_all(folder).with_context(|| format!("cannot create '{}'", folder.display()))?;
    filter.each_in(&input, |index, image| {
        let path = folder.join(file_name(&input.path, index, image));
        output::replace(&path, &image.contents()?)?;
        Ok(out.write_all(&[path.as_os_str().as_bytes(), b"\n"].concat())?)
    })?;
    Ok(())
}

/// The index makes the name unique. Text from the input is cleaned, so it cannot hold a `/`.
fn file_name(input: &Path, index: usize, image: &Image) -> OsString {
    let arch: String = crate::inspect::architecture(image).chars().take(LONGEST_ARCH).collect();
    let stem = input.file_stem().filter(|stem| *stem != "-").unwrap_or(OsStr::new("stdin"));
    let mut name = stem.to_owned();
    name.push(format!(".{index}.{}.{}", sanitize_file_name(&arch), image.format.extension()));
    name
}

/// Which images to extract. An empty list allows everything.
struct Filter {
    indices: Vec<usize>,
    kinds: Vec<OffloadKind>,
    archs: Vec<String>,
    formats: Vec<Format>,
}

impl Filter {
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
    flags.all(name).map(parse).collect()
}
