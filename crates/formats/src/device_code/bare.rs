//! Reads the format, target and kernels from an image itself, not from its container.

use memchr::memmem;

use super::{Format, ptx};
use crate::elf::{self, EM_CUDA, Elf, Symbol};
use crate::{Region, Result, bitcode};

const EM_AMDGPU: u16 = 224;
pub(super) const NVPTX: &str = "nvptx64-nvidia-cuda";
pub(super) const AMDGCN: &str = "amdgcn-amd-amdhsa";

/// How many leading bytes [`format_of`] needs to recognize a binary format.
pub(super) const SIGNATURE_SIZE: u64 = 20;

pub(super) fn format_of(bytes: &[u8]) -> Format {
    match bytes.get(18..20) {
        Some(&[low, high]) if bytes.starts_with(elf::MAGIC) => {
            match u16::from_le_bytes([low, high]) {
                EM_CUDA => Format::Cubin,
                EM_AMDGPU => Format::Hsaco,
                _ => Format::Elf,
            }
        }
        _ if bytes.starts_with(elf::MAGIC) => Format::Elf,
        _ if bitcode::is_bitcode(bytes) => Format::Bitcode,
        _ if bytes.starts_with(b"\x03\x02\x23\x07") => Format::Spirv,
        _ if ptx::target(bytes).is_some() => Format::Ptx,
        _ => Format::Unknown,
    }
}

/// The triple and the target ID; the latter is empty if the image does not say.
pub(super) fn target(format: Format, image: Region) -> Result<(String, String)> {
    Ok(match format {
        Format::Cubin => (NVPTX.into(), cubin_arch(&Elf::parse(image)?)),
        Format::Ptx => (NVPTX.into(), text(ptx::target(image.bytes()).unwrap_or_default())),
        Format::Hsaco => (AMDGCN.into(), hsaco_target(&Elf::parse(image)?).unwrap_or_default()),
        Format::Bitcode => {
            let module = &bitcode::read(image)?[0];
            (module.triple().into(), module.target_id()?)
        }
        _ => Default::default(),
    })
}

/// A cubin does not record an `f` suffix: it runs where one without a suffix does.
fn cubin_arch(cubin: &Elf) -> String {
    let abi_version = cubin.file.field(8, 1);
    let (sm, is_specific) = match abi_version {
        ..=7 => (cubin.flags & 0xff, cubin.flags & 0x800 != 0),
        _ => (cubin.flags >> 8 & 0xff, cubin.flags & 0x8 != 0),
    };
    // Since CUDA 13, the `a` suffix is attribute 9 in `.nv.compat`, with a one-byte value.
    let compat = cubin.sections().iter().find(|section| section.name() == b".nv.compat");
    let has_specific_attribute =
        compat.is_some_and(|section| section.data().bytes().starts_with(&[2, 9, 1]));
    format!("sm_{sm}{}", if is_specific || has_specific_attribute { "a" } else { "" })
}

/// From the MessagePack note of code object version 4 and later, which needs no table of processors.
fn hsaco_target(object: &Elf) -> Option<String> {
    const KEY: &[u8] = b"\xadamdhsa.target";
    let notes = object.sections().iter().find(|section| section.name() == b".note")?.data().bytes();
    let value = match &notes[memmem::find(notes, KEY)? + KEY.len()..] {
        [tag @ 0xa0..=0xbf, rest @ ..] => rest.get(..usize::from(tag - 0xa0))?,
        [0xd9, length, rest @ ..] => rest.get(..usize::from(*length))?,
        _ => return None,
    };
    value.splitn(5, |&byte| byte == b'-').nth(4).map(text)
}

pub(super) fn kernels(format: Format, image: Region) -> Result<Vec<String>> {
    let names = match format {
        Format::Ptx => ptx::kernels(image.bytes()),
        Format::Bitcode => {
            let kernels: Result<Vec<_>> =
                bitcode::read(image)?.iter().map(|m| m.kernels()).collect();
            kernels?.concat()
        }
        _ => {
            let symbols = Elf::parse(image)?.symbols()?.into_iter().filter(Symbol::is_defined);
            symbols.filter_map(|symbol| kernel_name(format, &symbol)).collect()
        }
    };
    Ok(names.into_iter().map(text).collect())
}

fn kernel_name<'a>(format: Format, symbol: &Symbol<'a>) -> Option<&'a [u8]> {
    const STO_CUDA_ENTRY: u8 = 0x10;
    let (name, is_function) = (symbol.name(), symbol.info & 0xf == object::elf::STT_FUNC.0);
    match format {
        Format::Cubin => (is_function && symbol.other & STO_CUDA_ENTRY != 0).then_some(name),
        Format::Hsaco => name.strip_suffix(b".kd"),
        _ => (is_function && symbol.is_global() && name.starts_with(b"__omp_offloading_"))
            .then_some(name),
    }
}

pub(super) fn is_blank_cubin(image: Region) -> Result<bool> {
    let cubin = Elf::parse(image)?;
    let holds_something = |name: &[u8]| {
        [&b".text."[..], b".nv.global", b".nv.constant3"]
            .iter()
            .any(|start| name.starts_with(start))
    };
    Ok(!cubin.sections().iter().any(|section| holds_something(section.name())))
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
