//! `offcc inspect`: what GPU code files hold, and whether it runs on a GPU.

mod json;
mod requirement;
mod table;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use cpp_demangle::{DemangleOptions, ParseOptions};
use offcc_cli::commands;
use offcc_formats::device_code::{Gpu, Image, Unit};
use offcc_formats::elf::Elf;

use crate::flags::Flags;
use crate::input::Input;
use requirement::Requirement;

/// Describes the GPU code in files.
pub fn inspect(args: &[OsString], out: &mut dyn Write) -> Result<()> {
    let Some(flags) = Flags::parse(commands::inspect(), args, out)? else { return Ok(()) };
    let gpus = flags.all("require").map(|text| text.to_string_lossy().parse());
    let gpus = gpus.collect::<Result<Vec<Gpu>, _>>()?;
    let (with_kernels, as_json) = (flags.switch("kernels")?, flags.switch("json")?);
    let lists_images = !flags.switch("summary")?;
    ensure!(
        lists_images || !with_kernels,
        "--summary lists no images, so it cannot take --kernels"
    );
    let reports =
        flags.all("FILE").map(|path| Report::of(&Input::open(path)?, with_kernels, &gpus));
    let reports = reports.collect::<Result<Vec<_>>>()?;

    let mut out = BufWriter::new(out);
    if as_json {
        json::print(&reports, lists_images, &mut out)?;
    } else {
        table::print(&reports, lists_images, &mut out)?;
    }
    out.flush()?;
    let failures: Vec<_> = reports.iter().flat_map(Report::failures).collect();
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    Ok(())
}

/// What one file holds.
struct Report {
    path: PathBuf,
    rows: Vec<Row>,
    requirements: Vec<Requirement>,
}

/// One image.
struct Row {
    unit: usize,
    member: Option<String>,
    kind: &'static str,
    container: &'static str,
    triple: String,
    arch: String,
    format: &'static str,
    compression: Option<&'static str>,
    offset: u64,
    stored_size: u64,
    size: u64,
    /// Mangled names, if they were asked for.
    kernels: Option<Vec<String>>,
}

#[derive(Default)]
struct Total {
    images: u64,
    stored_size: u64,
    size: u64,
}

impl Report {
    fn of(input: &Input, with_kernels: bool, gpus: &[Gpu]) -> Result<Self> {
        let linked = Elf::parse(input.region()).ok().filter(|elf| !elf.is_relocatable());
        let require = |gpu: &Gpu| Requirement::new(gpu.clone(), linked.as_ref());
        let mut requirements: Vec<_> = gpus.iter().map(require).collect();
        let (mut rows, mut number) = (Vec::new(), 0);
        input.each_unit(|member, unit| {
            number += 1;
            for image in &unit.images {
                let kernels = with_kernels.then(|| image.kernels()).transpose()?;
                rows.push(Row { kernels, ..Row::of(number, member, unit, image) });
            }
            requirements.iter_mut().try_for_each(|requirement| requirement.check(number, unit))
        })?;
        Ok(Self { path: input.path.clone(), rows, requirements })
    }

    /// By architecture, with `sm_90` before `sm_100`.
    fn totals(&self) -> Vec<(&str, Total)> {
        let mut totals = BTreeMap::<&str, Total>::new();
        for row in &self.rows {
            totals.entry(&row.arch).or_default().add(row);
        }
        let mut totals: Vec<_> = totals.into_iter().collect();
        totals.sort_by_key(|&(arch, _)| {
            let (family, model) =
                arch.split_at(arch.find(|c: char| c.is_ascii_digit()).unwrap_or(0));
            // AMD's model numbers are hexadecimal (`gfx90a`). In NVIDIA's, a letter is a suffix
            // (`sm_90a`).
            let radix = if family == "gfx" { 16 } else { 10 };
            (family, model.chars().take_while(|letter| letter.is_digit(radix)).count())
        });
        totals
    }

    fn failures(&self) -> impl Iterator<Item = String> {
        self.requirements.iter().filter_map(|requirement| requirement.failure(self))
    }
}

impl Row {
    fn of(number: usize, member: Option<&Path>, unit: &Unit, image: &Image) -> Self {
        Self {
            unit: number,
            member: member.map(|name| name.display().to_string()),
            kind: unit.kind.name(),
            container: unit.container.name(),
            triple: image.triple.clone(),
            arch: architecture(image).into(),
            format: image.format.name(),
            compression: image.compression.map(|method| method.name()),
            offset: image.offset,
            stored_size: image.stored_size,
            size: image.size,
            kernels: None,
        }
    }
}

impl Total {
    fn add(&mut self, row: &Row) {
        self.images += 1;
        self.stored_size += row.stored_size;
        self.size = self.size.saturating_add(row.size);
    }
}

/// The target ID, or for an image without one, such as a CPU's, the first part of its triple.
pub(crate) fn architecture<'a>(image: &'a Image) -> &'a str {
    match image.arch.as_str() {
        "" | "generic" => image.triple.split('-').next().filter(|arch| !arch.is_empty()),
        arch => Some(arch),
    }
    .unwrap_or("unknown")
}

/// The name as in the source, or as given if it is not a C++ name.
fn demangled(name: &str) -> String {
    /// Limits the output to 1 MiB. With back references, a short mangled name can expand
    /// exponentially.
    struct Bounded(String);

    impl fmt::Write for Bounded {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0 += text;
            if self.0.len() < 1 << 20 { Ok(()) } else { Err(fmt::Error) }
        }
    }

    // Thrust's kernels nest deeper than the default allows.
    const DEPTH: u32 = 256;
    let parsing = ParseOptions::default().recursion_limit(DEPTH);
    let printing = DemangleOptions::default().recursion_limit(DEPTH);
    let mut text = Bounded(String::new());
    // Without the prefix, a kernel named `f` would read as the type `float`.
    let symbol =
        name.starts_with("_Z").then(|| cpp_demangle::Symbol::new_with_options(name, &parsing));
    match symbol {
        Some(Ok(symbol)) if symbol.structured_demangle(&mut text, &printing).is_ok() => text.0,
        _ => name.into(),
    }
}

/// Text from an input, made safe for a terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
