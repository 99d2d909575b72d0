//! `--require`: a file runs on a GPU only if every one of its units does.

use std::collections::BTreeSet;

use anyhow::Result;
use offcc_formats::device_code::{Format, Gpu, Unit};

use super::{Report, printable};

/// How many units an error message names.
const MOST_NAMED: usize = 3;

pub(super) struct Requirement {
    pub(super) gpu: Gpu,
    /// The units that matter on this GPU.
    needed: usize,
    /// The number of each that has no image for it, and its kernels.
    lacking: Vec<(usize, Vec<String>)>,
    /// The kernels that NVIDIA's driver can link anew from relocatable code in the file.
    relinkable: BTreeSet<String>,
    relink_fails: bool,
}

impl Requirement {
    pub(super) fn new(gpu: Gpu) -> Self {
        let (lacking, relinkable) = Default::default();
        Self { gpu, needed: 0, lacking, relinkable, relink_fails: false }
    }

    pub(super) fn check(&mut self, number: usize, unit: &Unit) -> Result<()> {
        if !unit.concerns(&self.gpu) {
            return Ok(());
        }
        let runs = unit.runs_on(&self.gpu);
        if unit.is_link_input {
            self.relink_fails |= !runs;
            self.relinkable.extend(if runs { kernels(unit)? } else { Vec::new() });
        } else if runs {
            self.needed += 1;
        } else if !is_blank(unit)? {
            self.needed += 1;
            self.lacking.push((number, kernels(unit)?));
        }
        Ok(())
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
        self.needed > 0 && self.lacking().is_empty()
    }

    pub(super) fn failure(&self, report: &Report) -> Option<String> {
        let lacking = self.lacking();
        let mut named: Vec<_> =
            lacking.iter().take(MOST_NAMED).map(|&n| describe(report, n)).collect();
        named.extend((lacking.len() > MOST_NAMED).then(|| "...".into()));
        let why = match (lacking.len(), self.needed) {
            (_, 0) => "it has no code for such a GPU".into(),
            (count, all) => {
                format!("no image fits in {count} of {all} units: {}", named.join(", "))
            }
        };
        let path = report.path.display();
        (!self.is_met()).then(|| format!("'{path}' cannot run on {}: {why}", self.gpu))
    }
}

fn is_blank(unit: &Unit) -> Result<bool> {
    unit.images.iter().try_fold(true, |so_far, image| Ok(so_far && image.is_blank()?))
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
