//! hipcc's command line, as Clang's.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::argument::{Argument, group};
use crate::response_file::split;
use crate::table::{Meaning, Table};
use crate::{FileType, Invocation, Phase, Sides, joined};

/// What hipcc adds to an optimised compile, unless `--hipcc-func-supp` is given.
const INLINE_ALL: [&str; 4] =
    ["-mllvm", "-amdgpu-early-inline-all=true", "-mllvm", "-amdgpu-function-calls=false"];

/// The settings that hipcc takes from its environment.
#[derive(Debug)]
pub struct Hipcc {
    /// The architectures for a command that names none, separated by commas.
    pub default_archs: OsString,
    pub compile_flags: OsString,
    pub link_flags: OsString,
    pub compiles_cxx_as_hip: bool,
}

/// The user's arguments, sorted by what becomes of them.
#[derive(Default)]
struct Parts {
    words: Vec<OsString>,
    archs: Vec<OsString>,
    level: Option<OsString>,
    keeps_functions: bool,
}

impl Hipcc {
    /// The command line for `clang++`. Response files in `words` are already expanded.
    pub fn translate(&self, words: &[OsString]) -> Result<Vec<OsString>> {
        let table = Table::new();
        let arguments = group(&table, words)?;
        // Clang would take it for `-u se-staticlib`.
        let is_static = arguments.iter().any(|it| it.words[0] == "-use-staticlib");
        ensure!(!is_static, "'-use-staticlib' is not supported; HIP's runtime is linked shared");
        let has_openmp_targets = arguments.iter().any(|it| it.meaning == Meaning::Targets);
        let parts = self.sort(&arguments, has_openmp_targets);
        let invocation = Invocation::parse(&parts.words, true)?;
        if invocation.is_question || invocation.inputs.is_empty() {
            return Ok(parts.words);
        }
        let types = || invocation.inputs.iter().map(|input| input.file_type);
        let has_hip = types().any(FileType::is_hip);
        let links = invocation.last_phase() == Phase::Link && invocation.sides != Sides::DeviceOnly;

        let mut before: Vec<OsString> = Vec::new();
        before.extend(parts.level.is_none().then(|| "-O3".into()));
        if has_hip && !parts.keeps_functions && parts.level.is_none_or(|level| level != "-O0") {
            before.extend(INLINE_ALL.map(OsString::from));
        }
        if has_hip || (links && invocation.rdc && !has_openmp_targets) {
            let defaults = || list(&self.default_archs).collect();
            let archs = if parts.archs.is_empty() { defaults() } else { parts.archs };
            before.extend(archs.iter().filter_map(arch_flag));
        } else if has_openmp_targets {
            before.extend(parts.archs.iter().filter_map(arch_flag));
        }
        if types().any(|file_type| file_type != FileType::Object) {
            before.extend(split(self.compile_flags.as_bytes()));
        }
        let mut after = Vec::new();
        if links && !invocation.static_library {
            // Clang refuses `--hip-link` beside another kind of offloading.
            after.push(if has_openmp_targets { "-lamdhip64" } else { "--hip-link" }.into());
            let flags = split(self.link_flags.as_bytes());
            if group(&table, &flags)?.iter().any(|it| it.meaning == Meaning::File) {
                after.extend(["-x", "none"].map(OsString::from));
            }
            after.extend(flags);
        }
        Ok([before, parts.words, after].concat())
    }

    fn sort(&self, arguments: &[Argument], has_openmp_targets: bool) -> Parts {
        let mut parts = Parts::default();
        let mut is_language_named = false;
        let mut guessed = None;
        for argument in arguments {
            match argument.meaning {
                Meaning::Language => {
                    is_language_named = argument.value() != "none";
                    guessed = None;
                }
                Meaning::File if !is_language_named => {
                    let language = self.language_of(argument.value(), has_openmp_targets);
                    if language != guessed {
                        parts.words.extend(["-x", language.unwrap_or("none")].map(OsString::from));
                        guessed = language;
                    }
                }
                Meaning::Arch(true) => {
                    parts.archs.extend(list(argument.value()));
                    continue;
                }
                Meaning::Setting if parts.take_own_flag(&argument.words[0]) => continue,
                // Flags have to follow the files.
                Meaning::RestAreFiles => continue,
                _ => {}
            }
            parts.words.extend_from_slice(&argument.words);
        }
        parts
    }

    fn language_of(&self, file: &OsStr, has_openmp_targets: bool) -> Option<&'static str> {
        let as_hip = match Path::new(file).extension()?.to_str()? {
            "c" => return Some("c"),
            "cpp" | "cxx" | "cc" | "C" => self.compiles_cxx_as_hip && !has_openmp_targets,
            "cu" | "cuh" => self.compiles_cxx_as_hip,
            _ => false,
        };
        as_hip.then_some("hip")
    }
}

impl Parts {
    /// Whether `word` is a flag that Clang does not have.
    fn take_own_flag(&mut self, word: &OsStr) -> bool {
        let after = |prefix: &str| word.as_bytes().strip_prefix(prefix.as_bytes());
        if let Some(archs) = after("--amdgpu-target=") {
            self.archs.extend(list(OsStr::from_bytes(archs)));
        } else if let Some(version) = after("--amdhsa-code-object-version=") {
            self.words.push(joined("-mcode-object-version=", OsStr::from_bytes(version)));
        } else if word == "--genco" {
            self.words.push("--offload-device-only".into());
        } else if word == "-use_fast_math" {
            self.words.push("-DHIP_FAST_MATH".into());
        } else if word == "--hipcc-func-supp" || word == "--hipcc-no-func-supp" {
            self.keeps_functions = word == "--hipcc-func-supp";
        } else {
            if after("-O").is_some() {
                self.level = Some(word.to_owned());
            }
            return word == "-use-sharedlib";
        }
        true
    }
}

fn list(items: &OsStr) -> impl Iterator<Item = OsString> {
    let items = items.as_bytes().split(|&byte| byte == b',').filter(|item| !item.is_empty());
    items.map(|item| OsStr::from_bytes(item).to_owned())
}

/// `gfx000` is how ROCm's tools list the CPU.
fn arch_flag(arch: &OsString) -> Option<OsString> {
    (arch != "gfx000").then(|| joined("--offload-arch=", arch))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(command: &str, expected: &str) {
        let hipcc = Hipcc {
            default_archs: "gfx000,gfx908".into(),
            compile_flags: "-DC".into(),
            link_flags: "extra.a".into(),
            compiles_cxx_as_hip: true,
        };
        let words = hipcc.translate(&split(command.as_bytes())).unwrap();
        let text = words.join(OsStr::new(" ")).into_string().unwrap();
        assert_eq!(text.replace(&INLINE_ALL.join(" "), "INLINE"), expected);
    }

    #[test]
    fn sources_get_their_language_and_objects_none() {
        check(
            "a.cpp b.cu c.o d.c -o e.cpp -include f.cpp",
            "-O3 INLINE --offload-arch=gfx908 -DC -x hip a.cpp b.cu -x none c.o -x c d.c \
             -o e.cpp -include f.cpp --hip-link -x none extra.a",
        );
        check("-c -x c++ a.cpp", "-O3 -DC -c -x c++ a.cpp");
        check("-c a.c --offload-arch=gfx90a", "-O3 -DC -c -x c a.c");
        check("-c -fopenmp-targets=amdgcn a.cpp", "-O3 -DC -c -fopenmp-targets=amdgcn a.cpp");
    }

    #[test]
    fn flags_of_its_own() {
        check(
            "--genco -O0 --amdgpu-target=gfx906,gfx90a --amdhsa-code-object-version=4 a.hip",
            "--offload-arch=gfx906 --offload-arch=gfx90a -DC --offload-device-only -O0 \
             -mcode-object-version=4 a.hip",
        );
        check("-c --hipcc-func-supp -Os a.hip", "--offload-arch=gfx908 -DC -c -Os a.hip");
    }

    #[test]
    fn a_link_gets_architectures_only_for_relocatable_device_code() {
        check("a.o --offload-arch=gfx90a", "-O3 a.o --hip-link -x none extra.a");
        check(
            "a.o -fgpu-rdc",
            "-O3 --offload-arch=gfx908 a.o -fgpu-rdc --hip-link -x none extra.a",
        );
        check("--version", "--version");
    }
}
