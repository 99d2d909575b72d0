//! Translates hipcc's command line into Clang's.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result};

use crate::argument::{Argument, group};
use crate::response_file::split;
use crate::table::{Meaning, Table};
use crate::{FileType, Invocation, Phase, Sides, joined, strip_prefix};

/// What `--hipcc-no-func-supp` adds to an optimised compile.
const INLINE_ALL: [&str; 4] =
    ["-mllvm", "-amdgpu-early-inline-all=true", "-mllvm", "-amdgpu-function-calls=false"];

/// Flags that hipcc takes and that add nothing to Clang's command.
const IGNORED: [&str; 3] = ["-use-staticlib", "-use-sharedlib", "--short-version"];

/// The settings that hipcc takes from its environment.
#[derive(Debug)]
pub struct Hipcc {
    /// The architectures for a command that names none, separated by commas.
    pub default_archs: OsString,
    pub compile_flags: OsString,
    pub link_flags: OsString,
    pub library_dir: Option<OsString>,
    pub compiles_cxx_as_hip: bool,
    pub hcc_compat_mode: bool,
    /// `HIPCC_VERBOSE`, which `--hipcc-verbose=` overrides.
    pub verbosity: Option<OsString>,
}

/// What hipcc does for one command line.
#[derive(Debug)]
pub struct HipccCommand {
    /// The command line for `clang++`.
    pub words: Vec<OsString>,
    /// The answer to `--cxxflags` and `--ldflags`, which is printed in place of running Clang.
    pub printed_flags: Option<Vec<OsString>>,
    /// A bit mask: 1 prints the command, 2 the paths and 4 the arguments.
    pub verbosity: u32,
}

/// The user's arguments, sorted by what becomes of them.
#[derive(Default)]
struct Parts {
    words: Vec<OsString>,
    archs: Vec<OsString>,
    level: Option<OsString>,
    inlines_all: bool,
    lists_dependencies: bool,
    prints_compile_flags: bool,
    prints_link_flags: bool,
    verbosity: Option<OsString>,
}

impl Hipcc {
    /// Response files in `words` are already expanded.
    pub fn translate(&self, words: &[OsString]) -> Result<HipccCommand> {
        let table = Table::new();
        let arguments = group(&table, words)?;
        let has_openmp_targets = arguments.iter().any(|it| it.meaning == Meaning::Targets);
        let parts = self.classify(&arguments, has_openmp_targets);
        let verbosity = match &parts.verbosity {
            Some(text) => parse_verbosity(text)?,
            // An invalid `HIPCC_VERBOSE` is ignored: it may be meant for another hipcc, and must
            // not fail a build.
            None => self.verbosity.as_ref().and_then(|it| parse_verbosity(it).ok()).unwrap_or(0),
        };
        let invocation = Invocation::parse(&parts.words, true)?;
        let types = || invocation.inputs.iter().map(|input| input.file_type);
        let has_hip = types().any(FileType::is_hip);
        let links = invocation.last_phase() == Phase::Link && invocation.sides != Sides::DeviceOnly;
        let runs_linker = links && !invocation.static_library;

        let level = Vec::from_iter(parts.level.is_none().then(|| OsString::from("-O3")));
        let wants_archs = has_hip || (links && invocation.rdc && !has_openmp_targets);
        let archs = match &parts.archs[..] {
            [] if wants_archs => list(&self.default_archs).collect(),
            named if wants_archs || has_openmp_targets => named.to_vec(),
            _ => Vec::new(),
        };
        let archs = Vec::from_iter(archs.iter().filter_map(arch_flag));
        let compile = self.added_compile_flags(&parts, has_hip);
        let link = if runs_linker { self.added_link_flags(has_openmp_targets) } else { Vec::new() };

        let printed_flags = (parts.prints_compile_flags || parts.prints_link_flags).then(|| {
            let compile = compile.iter().filter(|_| parts.prints_compile_flags);
            let link = link.iter().filter(|_| parts.prints_link_flags);
            level.iter().chain(&archs).chain(compile).chain(link).cloned().collect()
        });
        if invocation.is_info_request || invocation.inputs.is_empty() {
            return Ok(HipccCommand { words: parts.words, printed_flags, verbosity });
        }
        let mut words = [level, archs, compile, link, parts.words].concat();
        if types().any(|file_type| file_type != FileType::Object) {
            words.extend(split(self.compile_flags.as_bytes()));
        }
        if runs_linker {
            let flags = split(self.link_flags.as_bytes());
            if group(&table, &flags)?.iter().any(|it| it.meaning == Meaning::File) {
                words.extend(["-x", "none"].map(OsString::from));
            }
            words.extend(flags);
            // Clang refuses `--hip-link` with OpenMP offloading, so name the HIP runtime directly.
            if has_openmp_targets {
                words.push("-lamdhip64".into());
            }
        }
        Ok(HipccCommand { words, printed_flags, verbosity })
    }

    fn added_compile_flags(&self, parts: &Parts, has_hip: bool) -> Vec<OsString> {
        let mut flags = Vec::new();
        if self.hcc_compat_mode {
            flags.push("-D__HIP_HCC_COMPAT_MODE__=1");
        }
        if has_hip && parts.lists_dependencies {
            flags.push("--offload-host-only");
        }
        if has_hip && parts.inlines_all && parts.level.as_ref().is_none_or(|it| it != "-O0") {
            flags.extend(INLINE_ALL);
        }
        flags.into_iter().map(OsString::from).collect()
    }

    fn added_link_flags(&self, has_openmp_targets: bool) -> Vec<OsString> {
        let folder = self.library_dir.iter().map(|folder| joined("-L", folder));
        folder.chain((!has_openmp_targets).then(|| "--hip-link".into())).collect()
    }

    fn classify(&self, arguments: &[Argument], has_openmp_targets: bool) -> Parts {
        let mut parts = Parts::default();
        let mut is_language_named = false;
        let mut guessed = None;
        for argument in arguments {
            // hipcc also counts a level that is another flag's value, as in `-Xarch_device -O1`.
            let level = argument.words.iter().rfind(|word| strip_prefix(word, "-O").is_some());
            if level.is_some() && argument.meaning != Meaning::Output {
                parts.level = level.cloned();
            }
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
                Meaning::ListDependencies => parts.lists_dependencies |= argument.words[0] == "-M",
                Meaning::Setting if parts.take_hipcc_flag(&argument.words[0]) => continue,
                // Drop `--`, because more flags are appended after the files.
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
    /// Applies `word` and returns true if it is one of hipcc's own flags, which Clang does not
    /// have.
    fn take_hipcc_flag(&mut self, word: &OsStr) -> bool {
        let after = |prefix| strip_prefix(word, prefix);
        if let Some(archs) = after("--amdgpu-target=") {
            self.archs.extend(list(archs));
        } else if let Some(version) = after("--amdhsa-code-object-version=") {
            self.words.push(joined("-mcode-object-version=", version));
        } else if let Some(verbosity) = after("--hipcc-verbose=") {
            self.verbosity = Some(verbosity.to_owned());
        } else if word == "--genco" {
            self.words.push("--offload-device-only".into());
        } else if word == "-use_fast_math" {
            self.words.push("-DHIP_FAST_MATH".into());
        } else if word == "--hipcc-func-supp" || word == "--hipcc-no-func-supp" {
            self.inlines_all = word == "--hipcc-no-func-supp";
        } else if word == "--cxxflags" {
            self.prints_compile_flags = true;
        } else if word == "--ldflags" {
            self.prints_link_flags = true;
        } else {
            // hipcc drops every flag with this prefix, known or not.
            return after("--hipcc").is_some() || IGNORED.iter().any(|flag| word == *flag);
        }
        true
    }
}

fn parse_verbosity(text: &OsStr) -> Result<u32> {
    let invalid = || format!("invalid hipcc verbosity '{}'; expected a number", text.display());
    text.to_str().and_then(|text| text.parse().ok()).with_context(invalid)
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
            library_dir: None,
            compiles_cxx_as_hip: true,
            hcc_compat_mode: false,
            verbosity: None,
        };
        let words = hipcc.translate(&split(command.as_bytes())).unwrap().words;
        let text = words.join(OsStr::new(" ")).into_string().unwrap();
        assert_eq!(text.replace(&INLINE_ALL.join(" "), "INLINE"), expected);
    }

    #[test]
    fn sources_get_their_language_and_objects_none() {
        check(
            "a.cpp b.cu c.o d.c -o e.cpp -include f.cpp",
            "-O3 --offload-arch=gfx908 --hip-link -x hip a.cpp b.cu -x none c.o -x c d.c \
             -o e.cpp -include f.cpp -DC -x none extra.a",
        );
        check("-c -x c++ a.cpp", "-O3 -c -x c++ a.cpp -DC");
        check("-c a.c --offload-arch=gfx90a", "-O3 -c -x c a.c -DC");
        check("-c -fopenmp-targets=amdgcn a.cpp", "-O3 -c -fopenmp-targets=amdgcn a.cpp -DC");
    }

    #[test]
    fn flags_of_its_own() {
        check(
            "--genco -O0 --amdgpu-target=gfx906,gfx90a --amdhsa-code-object-version=4 a.hip",
            "--offload-arch=gfx906 --offload-arch=gfx90a --offload-device-only -O0 \
             -mcode-object-version=4 a.hip -DC",
        );
        let ignored = "--hipcc-func-supp --hipcc-verbose --hipcc-new -use-staticlib -use-sharedlib";
        check(&format!("-c {ignored} -Os a.hip"), "--offload-arch=gfx908 -c -Os a.hip -DC");
        check("-M a.hip", "-O3 --offload-arch=gfx908 --offload-host-only -M a.hip -DC");
    }

    #[test]
    fn any_level_replaces_the_default_and_only_zero_stops_forced_inlining() {
        check("-c --hipcc-no-func-supp a.hip", "-O3 --offload-arch=gfx908 INLINE -c a.hip -DC");
        check("-c --hipcc-no-func-supp -O0 a.hip", "--offload-arch=gfx908 -c -O0 a.hip -DC");
        check("-c -Xarch_device -O1 a.hip", "--offload-arch=gfx908 -c -Xarch_device -O1 a.hip -DC");
    }

    #[test]
    fn a_link_gets_architectures_only_for_relocatable_device_code() {
        check("a.o --offload-arch=gfx90a", "-O3 --hip-link a.o -x none extra.a");
        check(
            "a.o -fgpu-rdc",
            "-O3 --offload-arch=gfx908 --hip-link a.o -fgpu-rdc -x none extra.a",
        );
        check("--version", "--version");
    }
}
