//! Which images run on which GPU.

use std::fmt;
use std::str::FromStr;

use super::{Format, Image, Unit};
use crate::offload_binary::OffloadKind;
use crate::{InvalidId, TargetId};

/// NVIDIA promises no binary compatibility between these and any other GPU.
const TEGRA: [u32; 6] = [32, 53, 62, 72, 87, 110];

const GENERIC_PROCESSORS: [(&str, &[&str]); 6] = [
    ("gfx9-generic", &["gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"]),
    ("gfx9-4-generic", &["gfx942", "gfx950"]),
    ("gfx10-1-generic", &["gfx1010", "gfx1011", "gfx1012", "gfx1013"]),
    (
        "gfx10-3-generic",
        &["gfx1030", "gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035", "gfx1036"],
    ),
    (
        "gfx11-generic",
        &["gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"],
    ),
    ("gfx12-generic", &["gfx1200", "gfx1201"]),
];

/// A GPU to run on, such as `sm_90`, `gfx1100` or `gfx90a:xnack-`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gpu(TargetId);

impl Gpu {
    pub(super) fn is_nvidia(&self) -> bool {
        Sm::parse(self.0.processor()).is_some()
    }
}

impl FromStr for Gpu {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let target: TargetId = text.parse()?;
        let is_amd = target.processor().strip_prefix("gfx").is_some_and(|number| {
            number.len() >= 3 && number.bytes().all(|byte| byte.is_ascii_hexdigit())
        });
        let has_known_features =
            target.features().all(|(name, _)| matches!(name, "sramecc" | "xnack"));
        if Sm::parse(text).is_none() && !(is_amd && has_known_features) {
            let examples = "sm_90, gfx1100 or gfx90a:xnack-";
            return Err(InvalidId(format!("invalid GPU '{text}': expected one like {examples}")));
        }
        Ok(Self(target))
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Unit<'_> {
    /// Whether a program would load this unit to run on `gpu`: CUDA code is not for AMD's GPUs, nor
    /// HIP code for NVIDIA's.
    pub fn concerns(&self, gpu: &Gpu) -> bool {
        self.kind != if gpu.is_nvidia() { OffloadKind::Hip } else { OffloadKind::Cuda }
    }

    /// Whether one of the images runs on `gpu`, perhaps once the driver has compiled it. For an AMD
    /// feature that `gpu` leaves open, there must be one for each setting.
    pub fn runs_on(&self, gpu: &Gpu) -> bool {
        if let Some(device) = Sm::parse(gpu.0.processor()) {
            return self.images.iter().any(|image| runs_on_nvidia(image, device.number));
        }
        let settings = |feature| gpu.0.feature(feature).map_or([false, true], |on| [on, on]);
        let runs = |sramecc, xnack| {
            let features = [("sramecc", sramecc), ("xnack", xnack)];
            self.images.iter().any(|image| runs_on_amd(image, gpu.0.processor(), &features))
        };
        settings("sramecc")
            .into_iter()
            .all(|ecc| settings("xnack").into_iter().all(|x| runs(ecc, x)))
    }
}

struct Sm {
    number: u32,
    suffix: Option<char>,
}

impl Sm {
    fn parse(arch: &str) -> Option<Self> {
        let rest = arch.strip_prefix("sm_")?;
        let digits = rest.strip_suffix(['a', 'f']).unwrap_or(rest);
        let number = digits.parse().ok().filter(|&number| number >= 10)?;
        // CUDA 13 renamed this GPU.
        let number = if number == 101 { 110 } else { number };
        Some(Self { number, suffix: rest[digits.len()..].chars().next() })
    }
}

fn runs_on_nvidia(image: &Image, device: u32) -> bool {
    let Some(Sm { number, suffix }) = Sm::parse(&image.arch) else { return false };
    let is_tegra = TEGRA.contains(&number) || TEGRA.contains(&device);
    let in_family =
        number == device || (number / 10 == device / 10 && number < device && !is_tegra);
    match (image.format, suffix) {
        (Format::Ptx, None) => number <= device,
        (Format::Ptx | Format::Cubin | Format::Bitcode, Some('a')) => number == device,
        // The device link makes a cubin of bitcode.
        (Format::Ptx | Format::Cubin | Format::Bitcode, _) => in_family,
        _ => false,
    }
}

fn runs_on_amd(image: &Image, processor: &str, features: &[(&str, bool)]) -> bool {
    let Ok(target) = image.arch.parse::<TargetId>() else { return false };
    let covers = |(generic, members): &(&str, &[&str])| {
        *generic == target.processor() && members.contains(&processor)
    };
    let fits = target.processor() == processor || GENERIC_PROCESSORS.iter().any(covers);
    // The runtime compiles SPIR-V for whatever GPU it finds.
    image.arch == "amdgcnspirv"
        || (matches!(image.format, Format::Hsaco | Format::Bitcode)
            && fits
            && target.features().all(|feature| features.contains(&feature)))
}
