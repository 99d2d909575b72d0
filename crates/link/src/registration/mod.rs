//! Writes the C file that embeds the linked images and registers them with their runtimes.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use memchr::memmem;

use crate::scan::{Kind, Object, OffloadDriver, demangled};
use crate::select::CUDA_MODULE_PREFIX;

/// A fat binary, or OpenMP's offload binaries.
pub(crate) struct Embedded {
    pub(crate) kind: Kind,
    pub(crate) path: PathBuf,
    pub(crate) image_count: usize,
}

pub(crate) struct Registration<'o, 'a> {
    /// The objects with device code that the host link takes.
    pub(crate) objects: &'o [&'o Object<'a>],
    pub(crate) runtime_has_old_entries: bool,
    /// What `ld -r` appends to the names of the sections with offload entries.
    pub(crate) section_suffix: Option<&'o str>,
}

impl<'a> Registration<'_, 'a> {
    pub(crate) fn source(&self, files: &[Embedded]) -> Result<String> {
        let mut source = String::new();
        if let Some(suffix) = self.section_suffix {
            source += &format!("#define SECTION_SUFFIX \"{suffix}\"\n");
        }
        if self.objects.iter().any(|object| has_entries(object))
            || files.iter().any(|it| it.kind != Kind::Hip)
        {
            source += include_str!("common.c");
        }
        for file in files {
            source += &match file.kind {
                Kind::Cuda => self.cuda(file),
                Kind::Hip => self.hip(file)?,
                Kind::OpenMp => self.openmp(file),
            };
        }
        Ok(source)
    }

    fn cuda(&self, file: &Embedded) -> String {
        let modules = self.undefined(CUDA_MODULE_PREFIX);
        let mut source = embed(file, ".nv_fatbin,\"a\",%progbits", 8, "cuda_image");
        source += &format!("#define CUDA_MODULE_COUNT {}\n", modules.len());
        source += include_str!("cuda.c");
        source.extend(modules.iter().map(|function| format!("CUDA_MODULE({function})\n")));
        source
    }

    fn hip(&self, file: &Embedded) -> Result<String> {
        let mut source = embed(file, ".hip_fatbin,\"a\",%progbits", 4096, "hip_image");
        source += &assembly(".pushsection .hip_gpubin_handle,\"aw\",%progbits\n.balign 8");
        source += &assembly("hip_handle: .zero 8\n.popsection");
        for (prefix, label) in
            [("__hip_fatbin", "hip_image"), ("__hip_gpubin_handle", "hip_handle")]
        {
            for name in self.undefined(prefix.as_bytes()) {
                source +=
                    &assembly(&format!(".globl {name}\n.hidden {name}\n.set {name}, {label}"));
            }
        }
        if self.objects.iter().any(|object| has_code(object, Kind::Hip, OffloadDriver::New)) {
            source += &self.managed_pairs()?;
            source += include_str!("hip.c");
        }
        Ok(source)
    }

    fn openmp(&self, file: &Embedded) -> String {
        // A different section name keeps a later link from linking these images again.
        let suffix = if self.section_suffix.is_some() { ".relocatable" } else { "" };
        let section = format!(".llvm.offloading{suffix},\"a\",%llvm_offloading");
        let mut source = embed(file, &section, 8, "openmp_images");
        source += &format!("#define OPENMP_IMAGE_COUNT {}\n", file.image_count);
        let old = u8::from(self.runtime_has_old_entries);
        source + &format!("#define RUNTIME_HAS_OLD_ENTRIES {old}\n") + include_str!("openmp.c")
    }

    /// The C identifiers that start with `prefix` and that objects from the old driver need.
    fn undefined(&self, prefix: &[u8]) -> BTreeSet<&'a str> {
        let bundled = self.objects.iter().filter(|object| {
            object.device_files().iter().any(|device_file| device_file.driver == OffloadDriver::Old)
        });
        let is_identifier =
            |name: &&str| name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
        let symbols = bundled.flat_map(|object| object.host_symbols());
        let needed = symbols.filter(|symbol| !symbol.defined && symbol.name.starts_with(prefix));
        needed.filter_map(|symbol| str::from_utf8(symbol.name).ok()).filter(is_identifier).collect()
    }

    /// C source for `managed_pairs`, which lists the address of each managed variable's initial
    /// value and then that of its host pointer. Clang 19's offload entries lack the pointer.
    fn managed_pairs(&self) -> Result<String> {
        let (mut declarations, mut table) = (String::new(), String::new());
        let mut seen = BTreeSet::new();
        let has_old_entries = |host| memmem::find(host, b"hip_offloading_entries").is_some();
        for object in self.objects.iter().filter(|object| has_old_entries(object.contents.host)) {
            for symbol in object.host_symbols().into_iter().filter(|it| it.defined) {
                let Some(pointer) = symbol.name.strip_suffix(b".managed") else { continue };
                ensure!(
                    symbol.global,
                    "cannot register the static managed variable '{}' in '{}', which Clang 19 \
                     compiled with '--offload-new-driver'; drop that flag or use a later Clang",
                    demangled(&String::from_utf8_lossy(pointer)),
                    object.name
                );
                for name in [symbol.name, pointer] {
                    if !seen.insert(name) {
                        continue;
                    }
                    let variable = format!("managed_{}", table.len());
                    declarations +=
                        &format!("extern char {variable}[] __asm__({});\n", quoted(name));
                    table += &format!("{variable}, ");
                }
            }
        }
        Ok(format!("{declarations}static void *const managed_pairs[] = {{{table}0}};\n"))
    }
}

fn has_code(object: &Object, kind: Kind, driver: OffloadDriver) -> bool {
    object
        .device_files()
        .iter()
        .any(|device_file| device_file.kind == Some(kind) && device_file.driver == driver)
}

fn has_entries(object: &Object) -> bool {
    object.device_files().iter().any(|device_file| device_file.driver == OffloadDriver::New)
}

fn embed(file: &Embedded, section: &str, alignment: u32, label: &str) -> String {
    let path = quoted(file.path.as_os_str().as_bytes());
    assembly(&format!(
        ".pushsection {section}\n.balign {alignment}\n{label}: .incbin {path}\n.popsection"
    ))
}

fn assembly(text: &str) -> String {
    format!("__asm__({});\n", quoted(text.as_bytes()))
}

/// A string that C and the assembler both read back as `bytes`.
fn quoted(bytes: &[u8]) -> String {
    let escape = |&byte: &u8| match byte {
        b'\n' => "\\n".to_owned(),
        b'"' | b'\\' => format!("\\{}", char::from(byte)),
        b' '..=b'~' if byte != b'?' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", bytes.iter().map(escape).collect::<String>())
}
