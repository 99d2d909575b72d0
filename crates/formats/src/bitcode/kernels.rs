//! What a device module says about itself: its processor and its kernels.

use std::collections::{BTreeMap, BTreeSet};

use memchr::memmem;

use super::stream::{Bits, Record};
use super::{Module, block};
use crate::Result;

/// LLVM's numbers for the kernel calling conventions of PTX, SPIR and AMDGPU.
const KERNEL_CONVENTIONS: [u64; 3] = [71, 76, 91];

impl<'a> Module<'a> {
    /// The target ID that the module's functions were compiled for; empty if it has no function.
    pub fn target_id(&self) -> Result<String> {
        let mut target = String::new();
        for block in self.blocks(block::ATTRIBUTES) {
            block.records(&self.info, |record| {
                if target.is_empty() {
                    target = target_id_in(&record.into_bytes()).unwrap_or_default();
                }
                Ok(())
            })?;
        }
        Ok(target)
    }

    /// The names of the kernels that the module defines.
    pub fn kernels(&self) -> Result<Vec<&'a [u8]>> {
        let mut metadata = Annotations::default();
        for block in self.blocks(block::METADATA).filter(|_| self.triple.starts_with("nvptx")) {
            block.records(&self.info, |record| metadata.add(&record))?;
        }
        let annotated: BTreeSet<u64> =
            metadata.kernels.iter().filter_map(|id| metadata.values.get(id).copied()).collect();
        let kernels = self.symbols.iter().zip(0..).filter(|(symbol, value)| {
            let is_kernel = |cc| KERNEL_CONVENTIONS.contains(&cc) || annotated.contains(value);
            symbol.is_defined() && symbol.calling_convention.is_some_and(is_kernel)
        });
        Ok(kernels.map(|(symbol, _)| symbol.name()).collect())
    }
}

/// A text attribute is stored as the number 4, a key and a value, each ending in a NUL.
fn target_id_in(attributes: &[u8]) -> Option<String> {
    let value = |key: &str| {
        let key = format!("\x04{key}\0");
        let start = memmem::find(attributes, key.as_bytes())? + key.len();
        str::from_utf8(attributes[start..].split(|&byte| byte == 0).next()?).ok()
    };
    let mut target = value("target-cpu")?.to_owned();
    for feature in value("target-features").unwrap_or_default().split(',') {
        if let Some((sign, name @ ("sramecc" | "xnack"))) = feature.split_at_checked(1) {
            target += &format!(":{name}{sign}");
        }
    }
    Some(target)
}

/// Clang 19 marks an NVPTX kernel only with the metadata node `{function, "kernel", 1}`.
#[derive(Default)]
struct Annotations {
    /// Metadata is numbered in order, from 1.
    last_id: u64,
    kernel_string: Option<u64>,
    /// The value number that each piece of metadata wraps.
    values: BTreeMap<u64, u64>,
    kernels: Vec<u64>,
}

impl Annotations {
    const VALUE: u64 = 2;
    const NODE: u64 = 3;
    const STRINGS: u64 = 35;
    /// The records that take no metadata ID: names, kinds, attachments and the index.
    const UNNUMBERED: [u64; 7] = [4, 6, 10, 11, 36, 38, 39];

    fn add(&mut self, record: &Record) -> Result<()> {
        match record.code {
            Self::STRINGS => return self.add_strings(record),
            code if Self::UNNUMBERED.contains(&code) => return Ok(()),
            Self::VALUE => {
                self.values.insert(self.last_id + 1, record.number(1));
            }
            Self::NODE if self.kernel_string == Some(record.number(1)) => {
                self.kernels.push(record.number(0));
            }
            _ => {}
        }
        self.last_id += 1;
        Ok(())
    }

    /// The blob holds all the lengths, then all the text.
    fn add_strings(&mut self, record: &Record) -> Result<()> {
        let (mut lengths, mut at) = (Bits::new(record.blob), record.number(1));
        for _ in 0..record.number(0) {
            let string = record.blob.part(at, lengths.variable(6)?, "bitcode metadata")?;
            at += string.size();
            self.last_id += 1;
            if string.bytes() == b"kernel" {
                self.kernel_string = Some(self.last_id);
            }
        }
        Ok(())
    }
}
