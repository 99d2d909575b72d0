//! A `clang -cc1` job that compiles one source to code, and that shortcuts can take apart.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use crate::Order;
use crate::order::starts_with_any;

/// The length of `-o OUTPUT -x LANGUAGE SOURCE`.
const TAIL: usize = 5;
const ACTIONS: [&str; 4] = ["-emit-obj", "-S", "-emit-llvm-bc", "-emit-llvm"];

/// Starts of flags that make a pass print, read or write more than the shortcuts account for.
const OBSTACLES: [&str; 36] = [
    "-E",
    "-F",
    "-H",
    "-I-",
    "-R",
    "-add-plugin",
    "-analyze",
    "-ast-",
    "-coverage-",
    "-debug-info-macro",
    "-emit-pch",
    "-fcoverage-mapping",
    "-fdump-",
    "-fembed-bitcode",
    "-fmodule",
    "-fms-",
    "-fpass-plugin",
    "-fprofile",
    "-fsanitize-coverage",
    "-fsyntax-only",
    "-ftime-",
    "-fxray",
    "-header-include",
    "-iframework",
    "-imacros",
    "-include-pch",
    "-ivfsoverlay",
    "-load",
    "-mlink-builtin-bitcode-postopt",
    "-plugin",
    "-print-",
    "-remap-file",
    "-serialize-diagnostic",
    "-show-includes",
    "-verify",
    "-working-directory",
];

/// Flags whose value is the user's text, and so may look like any flag.
const FREE_TEXT: [&str; 5] = ["-mllvm", "-D", "-U", "-MT", "-include"];

pub(crate) struct Pass<'a> {
    pub(crate) order: &'a Order,
    /// From `-cc1` up to the output.
    pub(crate) settings: &'a [OsString],
    pub(crate) output: &'a Path,
    pub(crate) language: &'a OsStr,
    pub(crate) source: &'a Path,
    pub(crate) depfile: Option<&'a Path>,
    toolkit_folders: Vec<&'a Path>,
}

impl<'a> Pass<'a> {
    pub(crate) fn of(order: &'a Order) -> Option<Self> {
        let (settings, [o, output, x, language, source]) = order.args.split_last_chunk::<TAIL>()?;
        let depfile = order.values("-dependency-file").last().map(Path::new);
        let (output, source) = (Path::new(output), Path::new(source));
        let is_suitable = order.is_compiler()
            && (o, x) == (&"-o".into(), &"-x".into())
            && ["c", "c++", "cuda", "hip"].iter().any(|known| language == known)
            && ACTIONS.iter().any(|action| order.has(action))
            && order.find(&OBSTACLES).is_none()
            && !order.has("-v")
            // The depfile would list the precompiled header.
            && !order.has("-module-file-deps")
            && !offcc_job::pass_may_write_side_files(&order.args)
            && source.is_file()
            && !source.starts_with("/dev")
            && order.outputs.iter().all(|file| file == output || Some(&**file) == depfile)
            && depfile.is_none_or(|file| order.outputs.iter().any(|output| output == file));
        is_suitable.then(|| {
            // Debian puts the toolkit's headers among all others.
            let is_toolkit = |it: &&Path| {
                *it != Path::new("/usr/include") && it.join("cuda_runtime.h").is_file()
            };
            let toolkit = system_folders(order).map(Path::new).filter(is_toolkit);
            let toolkit_folders = toolkit.collect();
            Self { order, settings, output, language, source, depfile, toolkit_folders }
        })
    }

    pub(crate) fn is_device(&self) -> bool {
        self.order.has("-fcuda-is-device") || self.order.has("-fopenmp-is-target-device")
    }

    pub(crate) fn is_cuda_or_hip(&self) -> bool {
        self.language == "cuda" || self.language == "hip"
    }

    /// Clang's major version, after which its resource folder is named.
    pub(crate) fn release(&self) -> Option<u32> {
        let folder = Path::new(self.order.values("-resource-dir").last()?);
        folder.file_name()?.to_str()?.parse().ok()
    }

    pub(crate) fn offloads(&self) -> bool {
        let has_targets = self.order.find(&["-fopenmp-targets=", "--offload-targets="]).is_some();
        self.is_cuda_or_hip() || self.is_device() || has_targets
    }

    pub(crate) fn shows_system_warnings(&self) -> bool {
        self.order.find(&["-Wsystem-headers"]).is_some()
    }

    pub(crate) fn has_openmp(&self) -> bool {
        self.order.has("-fopenmp") || self.order.has("-fopenmp-simd")
    }

    /// Whether it compiles C++20 or later.
    pub(crate) fn has_concepts(&self) -> bool {
        let mut standards =
            self.settings.iter().rev().filter_map(|it| it.to_str()?.strip_prefix("-std="));
        standards.next().is_some_and(|standard| standard.contains("++2"))
    }

    pub(crate) fn system_folders(&self) -> impl Iterator<Item = &OsStr> {
        system_folders(self.order)
    }

    pub(crate) fn is_system_header(&self, path: &Path) -> bool {
        let path = path.as_os_str().as_encoded_bytes();
        self.system_folders().any(|folder| path.starts_with(folder.as_encoded_bytes()))
    }

    /// Whether it is the vendor's, or lies in a folder that Clang searches without being told to.
    pub(crate) fn is_toolchain_header(&self, path: &Path) -> bool {
        let flags = ["-internal-isystem", "-internal-externc-isystem"];
        let mut folders = flags.into_iter().flat_map(|flag| self.order.values(flag));
        folders.any(|folder| path.starts_with(folder)) || self.is_vendors_header(path)
    }

    /// Whether it is one of Clang's own for GPUs, or the CUDA toolkit's, whose folder CMake names again.
    pub(crate) fn is_vendors_header(&self, path: &Path) -> bool {
        // Clang's others are for processors, though an OpenMP device may read them.
        let name = path.file_name().unwrap_or_default();
        let is_clangs = self.order.values("-resource-dir").any(|folder| path.starts_with(folder));
        is_clangs && starts_with_any(name, &["__clang_"])
            || self.toolkit_folders.iter().any(|folder| path.starts_with(folder))
    }

    pub(crate) fn writes_ir(&self) -> bool {
        self.order.find(&["-emit-llvm"]).is_some()
    }

    /// The settings without the `valued` flags and their values, and without words that start with
    /// one of `starts`.
    pub(crate) fn settings_without(&self, valued: &[&str], starts: &[&str]) -> Vec<OsString> {
        let (mut kept, mut words) = (Vec::new(), self.settings.iter());
        while let Some(word) = words.next() {
            if valued.iter().any(|flag| word == flag) {
                words.next();
            } else if !starts_with_any(word, starts) {
                kept.push(word.clone());
                let has_value = FREE_TEXT.iter().any(|flag| word == flag);
                kept.extend(has_value.then(|| words.next().cloned()).flatten());
            }
        }
        kept
    }

    /// The compiler with `settings`, then `more`, on `source`.
    /// An action in `more` replaces the own one.
    pub(crate) fn command(&self, settings: &[OsString], more: &[&OsStr], source: &Path) -> Command {
        let has_action =
            more.iter().any(|word| starts_with_any(word, &["-emit-", "-E", "-ast-dump"]));
        let is_replaced = |word: &&OsString| has_action && ACTIONS.iter().any(|it| *word == it);
        let mut command = self.order.tool();
        command.args(settings.iter().filter(|word| !is_replaced(word))).args(more);
        command.arg("-x").arg(self.language).arg(source);
        command
    }
}

fn system_folders(order: &Order) -> impl Iterator<Item = &OsStr> {
    let flags = ["-internal-isystem", "-internal-externc-isystem", "-isystem"];
    flags.into_iter().flat_map(|flag| order.values(flag))
}

/// Device libraries are read beside the headers, and are not parsed.
pub(crate) fn is_bitcode(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "bc")
}

/// An array of anything that can be an argument.
macro_rules! words {
    ($($word:expr),* $(,)?) => { [$(::std::ffi::OsStr::new($word)),*] };
}
pub(crate) use words;
