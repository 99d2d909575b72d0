//! Offload entries: the kernels that Clang's host code expects a device link to provide.

use std::collections::HashMap;

use super::Gpu;
use crate::Region;
use crate::elf::Elf;
use crate::region::Allowance;

/// Where an entry's fields are.
struct Layout {
    size: u64,
    name_at: usize,
    /// The offset of the size field, which is 0 for a kernel.
    variable_size_at: usize,
    kind_at: Option<usize>,
}

/// Clang 19 has a section for each kind of offloading. Later releases have one for all.
const CLANG_19: Layout = Layout { size: 32, name_at: 8, variable_size_at: 16, kind_at: None };
const LATER: Layout = Layout { size: 56, name_at: 24, variable_size_at: 32, kind_at: Some(10) };

const RELOCATION_SIZE: u64 = 24;

/// The mangled names of the CUDA or HIP kernels that a linked file lists for a GPU of this vendor.
///
/// Only relocatable device code of Clang's new offloading driver has such entries. They stay in the
/// file even if the device link never ran. The list ends at a name that cannot be read.
pub fn listed_kernels<'a>(elf: &Elf<'a>, gpu: &Gpu) -> Vec<&'a [u8]> {
    let (old_section, kind) = if gpu.is_nvidia() {
        ("cuda_offloading_entries", 2)
    } else {
        ("hip_offloading_entries", 4)
    };
    let mut names = Vec::new();
    for (name, layout) in [(old_section, CLANG_19), ("llvm_offload_entries", LATER)] {
        let section = elf.sections().iter().find(|it| it.name() == name.as_bytes());
        let Some(section) = section.filter(|_| !elf.is_relocatable()) else { continue };
        let addends = addends(elf);
        for (offset, entry) in records(section.data(), layout.size) {
            let is_of_kind = layout.kind_at.is_none_or(|at| entry.field(at, 2) == kind);
            if is_of_kind && entry.field(layout.variable_size_at, 8) == 0 {
                let field = section.address().wrapping_add(offset + layout.name_at as u64);
                let address = addends.get(&field).copied();
                names.push(address.unwrap_or(entry.field(layout.name_at, 8)));
            }
        }
    }
    names.sort_unstable();
    names.dedup();
    let mut allowance = Allowance::of(elf.file);
    let read = |address| Some(allowance.spend(string_at(elf, address)?).ok()?.bytes());
    names.into_iter().map_while(read).collect()
}

/// The addends of `.rela.dyn`, by the address that each relocates. In a position-independent file,
/// lld stores a pointer's value only there.
fn addends(elf: &Elf) -> HashMap<u64, u64> {
    let table = elf.sections().iter().find(|section| section.name() == b".rela.dyn");
    let rows = table.into_iter().flat_map(|table| records(table.data(), RELOCATION_SIZE));
    rows.map(|(_, row)| (row.field(0, 8), row.field(16, 8))).collect()
}

/// Each whole record, with its offset.
fn records(data: Region<'_>, size: u64) -> impl Iterator<Item = (u64, Region<'_>)> {
    let offsets = (0..data.size() / size).map(move |index| index * size);
    offsets.map(move |offset| (offset, data.after(offset)))
}

fn string_at<'a>(elf: &Elf<'a>, address: u64) -> Option<Region<'a>> {
    let mut loaded = elf.sections().iter().filter(|section| section.address() != 0);
    let text = loaded.find_map(|section| {
        let text = section.data().after(address.checked_sub(section.address())?);
        (text.size() > 0).then_some(text)
    })?;
    text.c_string(0).ok()
}
