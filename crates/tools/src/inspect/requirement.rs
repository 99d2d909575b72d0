//! `--require`: a file runs on a GPU only if every one of its units does.

use std::collections::BTreeSet;

use anyhow::Result;
use offcc_formats::device_code::{Format, Gpu, Image, Unit, listed_kernels};
use offcc_formats::elf::Elf;

use super::{Report, demangled, printable};

/// How many units an error message names.
const MOST_NAMED: usize = 3;

pub(super) struct Requirement {
    pub(super) gpu: Gpu,
    /// How many units need an image for this GPU.
    needed: usize,
    has_code: bool,
    /// The units without such an image: each one's number and kernels.
    lacking: Vec<(usize, Vec<String>)>,
    /// The kernels that NVIDIA's driver can link anew from relocatable code in the file.
    relinkable: BTreeSet<String>,
    /// Whether some of the relocatable code has no image for this GPU, so that the driver cannot
    /// link it.
    relink_fails: bool,
    is_linked_file: bool,
    /// The kernels that the host code expects from a device link, until one of them turns up.
    unlinked: BTreeSet<String>,
}

impl Requirement {
    /// `linked` is the file, if it is a program or a shared library.
    pub(super) fn new(gpu: Gpu, linked: Option<&Elf>) -> Self {
        let listed = linked.map(|elf| listed_kernels(elf, &gpu)).unwrap_or_default();
        let unlinked = listed.into_iter().map(|name| String::from_utf8_lossy(name).into());
        Self {
            gpu,
            needed: 0,
            has_code: false,
            lacking: Vec::new(),
            relinkable: BTreeSet::new(),
            relink_fails: false,
            is_linked_file: linked.is_some(),
            unlinked: unlinked.collect(),
        }
    }

    pub(super) fn check(&mut self, number: usize, unit: &Unit) -> Result<()> {
        if !unit.concerns(&self.gpu) {
            return Ok(());
        }
        // One listed kernel in an image proves that the device link ran. Others may be missing for
        // good reason, such as an `#ifdef`.
        if !self.unlinked.is_empty() && unit.images.iter().any(|it| may_hold(it, &self.unlinked)) {
            self.unlinked.clear();
        }
        let runs = unit.runs_on(&self.gpu);
        if unit.is_link_input {
            if runs {
                self.relinkable.extend(kernels(unit)?);
            } else {
                self.relink_fails = true;
            }
        } else if runs {
            // In a linked file, a blank cubin means that the device link had no input, so it does
            // not count as code. In an object it does: the source just has no kernels.
            self.has_code = self.has_code || !self.is_linked_file || !is_blank(unit)?;
            self.needed += 1;
        } else if !is_blank(unit)? {
            self.has_code = true;
            self.needed += 1;
            self.lacking.push((number, kernels(unit)?));
        }
        Ok(())
    }

    /// The mangled names of the kernels that no image has because the device link never ran.
    pub(super) fn unlinked(&self) -> &BTreeSet<String> {
        &self.unlinked
    }

    /// The numbers of the units that cannot run.
    pub(super) fn lacking(&self) -> Vec<usize> {
        let is_relinked = |kernels: &[String]| {
            !self.relink_fails
                && !kernels.is_empty()
                && kernels.iter().all(|kernel| self.relinkable.contains(kernel))
        };
        self.lacking
            .iter()
            .filter(|(_, kernels)| !is_relinked(kernels))
            .map(|unit| unit.0)
            .collect()
    }

    pub(super) fn is_met(&self) -> bool {
        self.has_code && self.unlinked.is_empty() && self.lacking().is_empty()
    }

    pub(super) fn failure(&self, report: &Report) -> Option<String> {
        let lacking = self.lacking();
        let mut named: Vec<_> =
            lacking.iter().take(MOST_NAMED).map(|&n| describe(report, n)).collect();
        if lacking.len() > MOST_NAMED {
            named.push("...".into());
        }
        let why = if let Some(kernel) = self.unlinked.first() {
            let kernel = printable(&demangled(kernel));
            format!("no image has the kernel '{kernel}', so its device link never ran")
        } else if !self.has_code {
            "it has no code for such a GPU".into()
        } else {
            let (count, all) = (lacking.len(), self.needed);
            format!("no image fits in {count} of {all} units: {}", named.join(", "))
        };
        let path = report.path.display();
        (!self.is_met()).then(|| format!("'{path}' cannot run on {}: {why}", self.gpu))
    }
}

/// Whether `image` has one of the kernels in `names`. True if its kernels cannot be listed.
fn may_hold(image: &Image, names: &BTreeSet<String>) -> bool {
    let is_listable = matches!(image.format, Format::Cubin | Format::Ptx | Format::Hsaco);
    let kernels = is_listable.then(|| image.kernels().ok()).flatten();
    kernels.is_none_or(|kernels| kernels.iter().any(|kernel| names.contains(kernel)))
}

fn is_blank(unit: &Unit) -> Result<bool> {
    for image in &unit.images {
        if !image.is_blank()? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// All images of a unit have the same kernels, so one is enough.
fn kernels(unit: &Unit) -> Result<Vec<String>> {
    let first =
        unit.images.iter().find(|image| matches!(image.format, Format::Cubin | Format::Ptx));
    Ok(first.map(|image| image.kernels()).transpose()?.unwrap_or_default())
}

fn describe(report: &Report, unit: usize) -> String {
    let rows: Vec<_> = report.rows.iter().filter(|row| row.unit == unit).collect();
    let member = rows[0].member.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
    let images: Vec<_> = rows.iter().map(|row| format!("{} {}", row.arch, row.format)).collect();
    printable(&format!("unit {unit}{member} ({})", images.join(", ")))
}
