//! What Clang's flags mean for the cache: what counts, what cannot be stored, and what holds only
//! in one checkout.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::{env, fs, mem};

use bstr::ByteSlice;
use offcc_cache::{Cache, Evidence, Rules, Task};
use offcc_job::Role;

use crate::Order;
use crate::order::starts_with_any;

/// With these the compiler records its working folder, or finds files by its name. Without, it is
/// told it and ignores it.
const RECORDS_FOLDER: [&str; 10] = [
    "-debug-info-kind",
    "-fcoverage-mapping",
    "-coverage",
    "-fprofile",
    "-fdiagnostics-absolute-paths",
    "-fdiagnostics-format",
    "-ivfsoverlay",
    "-vfsoverlay",
    "-opt-record",
    "-R",
];
const NAMES_FOLDER: [&str; 2] = ["-fdebug-compilation-dir=", "-fcoverage-compilation-dir="];

/// With these the source's whole path, or a hash of it, may reach the output.
const USES_SOURCE_PATH: [&str; 8] = [
    "-emit-llvm",
    "-fgpu-rdc",
    "-fsanitize",
    "-funique-",
    "-fembed-bitcode",
    "-ffat-lto",
    "-fxray",
    "-fopenmp-",
];

/// Each with what it does that makes a stored result wrong.
const UNCACHEABLE: [(&[&str], &str); 3] = [
    (&["-ftime-trace", "-ftime-report", "-stats-file", "-print-stats"], "measures this very run"),
    (&["-emit-pch", "-emit-module", "-emit-header-unit"], "records the dates of files"),
    (&["-fmodules", "-fimplicit-modules"], "keeps a cache of its own"),
];

const DEFINES_MACRO: [&str; 4] = ["-D", "-U", "--define-macro", "--undefine-macro"];
/// The word after one of these is text, which no tool reads as a flag.
const TAKES_TEXT: [&str; 7] =
    ["-D", "--define-macro", "-MT", "-MQ", "-I", "-dwarf-debug-flags", "-record-command-line"];
/// The ends of flags after which the word `native` names a processor or GPU.
const TAKES_PROCESSOR: [&str; 5] = ["arch", "cpu", "gpu-name", "-mllvm", "-ptxas"];

/// A program can take these apart as it compiles, so that no trace of the path is left to find.
const GIVE_PATHS: [&str; 4] = ["__FILE__", "__BASE_FILE__", "__builtin_FILE", "source_location"];

pub(crate) fn task(order: &Order) -> Task {
    let mut words = vec![order.program.clone().into()];
    words.extend(counted_args(order, &order.args));
    let is_question = order.role == Role::Settings;
    if is_question {
        let names = ["PATH", "HOME", "CCC_OVERRIDE_OPTIONS"];
        words.extend(
            names.map(|name| {
                [name.into(), env::var_os(name).unwrap_or_default()].join("=".as_ref())
            }),
        );
    }
    words.extend(preamble_setting().filter(|_| order.is_compiler()));
    // OpenMP names its kernels after inodes. So do CUDA and HIP where there is no unit ID.
    let lacks_id = order.values("-x").any(|it| it == "cuda" || it == "hip")
        && order.find(&["-cuid="]).is_none();
    let names_kernels = order
        .find(&["-fopenmp-targets", "--offload-targets", "-fopenmp-is-target-device"])
        .is_some();
    let reads_source =
        order.is_compiler() && order.values("-x").last().is_some_and(|it| it != "ir");
    // The driver does not pass the variable on for a source that is already preprocessed.
    let has_fixed_date =
        env::var_os("SOURCE_DATE_EPOCH").is_some() && order.has("-source-date-epoch");
    Task {
        kind: order.role.name(),
        label: order.label.clone(),
        words,
        private: order.private.clone(),
        inputs: order.inputs.clone(),
        outputs: order.outputs.clone(),
        path_list: order.values("-dependency-file").last().map(Into::into),
        rules: Rules {
            probes_for_presence: is_question,
            // A cubin's line table has the date of each source.
            probes_for_dates: order.role == Role::Ptxas,
            uses_inodes: reads_source && (names_kernels || lacks_id),
            uses_clock: reads_source && !has_fixed_date,
            may_write_side_files: reads_source && offcc_job::pass_may_write_side_files(&order.args),
        },
    }
}

/// Keeps whoever limits preambles from results that were made with more of them.
pub(crate) fn preamble_setting() -> Option<OsString> {
    let setting = env::var_os("OFFCC_PREAMBLE").filter(|it| it == "off" || it == "system")?;
    Some(["OFFCC_PREAMBLE".into(), setting].join("=".as_ref()))
}

/// `args`, which are some of those of `order`, without the ones that cannot change its result.
pub(crate) fn counted_args<'a>(
    order: &Order,
    args: &'a [OsString],
) -> impl Iterator<Item = OsString> + 'a {
    let ignores_folder = order.is_compiler() && !records_folder(order);
    args.iter().filter(move |arg| !(ignores_folder && starts_with_any(arg, &NAMES_FOLDER))).cloned()
}

pub(crate) fn records_folder(order: &Order) -> bool {
    order.find(&RECORDS_FOLDER).is_some()
}

pub(crate) fn uses_source_path(order: &Order) -> bool {
    records_folder(order) || order.find(&USES_SOURCE_PATH).is_some()
}

/// A reason not to store the result that the system calls do not show.
pub(crate) fn flaw(order: &Order, evidence: &Evidence) -> Option<String> {
    if let Some(flag) = varying_flag(order.args.iter().map(|arg| arg.as_encoded_bytes())) {
        return Some(format!("'{}' may mean something else next time", flag.as_bstr()));
    }
    if order.role == Role::Settings {
        let is_configuration = |path: &&Path| {
            path.extension().is_some_and(|it| it == "cfg") || order.find(&["--config"]).is_some()
        };
        let files = evidence.data_files().map(|file| file.path()).filter(is_configuration);
        let overrides = env::var_os("CCC_OVERRIDE_OPTIONS").map(OsString::into_encoded_bytes);
        let is_separator = |letter: char| letter.is_whitespace() || "\"'".contains(letter);
        let mut texts = files.filter_map(|path| fs::read(path).ok()).chain(overrides);
        return texts
            .any(|text| varying_flag(text.fields_with(is_separator).map(without_edit)).is_some())
            .then(|| "Clang's configuration says 'native' or 'random'".into());
    }
    UNCACHEABLE.iter().filter(|_| order.is_compiler()).find_map(|(starts, effect)| {
        let flag = order.find(starts)?.to_string_lossy();
        Some(format!("'{}' {effect}", flag.split('=').next()?))
    })
}

/// The first of `words` that asks for this machine's processor or GPUs, or for a random unit ID.
/// Any flag with the value `native` counts, unless its value is known to be the user's own text.
fn varying_flag<'a>(mut words: impl Iterator<Item = &'a [u8]>) -> Option<&'a [u8]> {
    let is_macro = |word: &[u8]| DEFINES_MACRO.iter().any(|it| word.starts_with_str(it));
    let mut previous: &[u8] = b"";
    words.find(|&word| {
        let flag = mem::replace(&mut previous, word);
        let is_text = is_macro(word)
            || word.strip_prefix(b"-Wp,").is_some_and(|list| list.split_str(",").all(is_macro))
            || TAKES_TEXT.iter().any(|it| flag == it.as_bytes()) && !word.starts_with(b"-");
        let is_in_name = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        // Some targets take a processor's name in any case.
        let lower = word.to_ascii_lowercase();
        let says_native = lower.find_iter("native").any(|at| {
            let is_value = match lower[..at].last() {
                Some(byte) => b"=, ".contains(byte),
                None => TAKES_PROCESSOR.iter().any(|end| flag.ends_with_str(end)),
            };
            is_value && !lower.get(at + "native".len()).is_some_and(|&byte| is_in_name(byte))
        });
        !is_text && (says_native || word.contains_str("-cuid=random"))
    })
}

/// In `CCC_OVERRIDE_OPTIONS`, these signs say where a word is added.
fn without_edit(word: &[u8]) -> &[u8] {
    word.trim_start_with(|sign| sign == '+' || sign == '^')
}

/// Whether the checkout's path may have changed the result without showing in it.
/// `code_is_placeless` says that the unoptimised code was seen, and did not hold the path.
pub(crate) fn is_local(
    cache: &Cache,
    order: &Order,
    evidence: &Evidence,
    code_is_placeless: bool,
) -> bool {
    let Some(base) = cache.settings().base_dir.as_deref() else {
        return order.role == Role::Settings || records_folder(order);
    };
    let names_base =
        |word: &OsStr| word.as_encoded_bytes().contains_str(base.as_os_str().as_encoded_bytes());
    let words = Vec::from_iter(counted_args(order, &order.args).filter(|word| names_base(word)));
    let files = evidence.data_files().map(|file| file.path());
    let files = Vec::from_iter(files);
    let base_name = base.as_os_str().as_encoded_bytes();
    // The toolchain's own macros, such as `assert`, pass a path on whole.
    let system = ["-internal-isystem", "-internal-externc-isystem"];
    let system = Vec::from_iter(system.into_iter().flat_map(|flag| order.values(flag)));
    // A file that spells the checkout's path out means the same folder in a copy.
    let gives_paths = |path: &&Path| {
        let gives = |text: Vec<u8>| {
            text.contains_str(base_name) || GIVE_PATHS.iter().any(|word| text.contains_str(word))
        };
        !system.iter().any(|folder| path.starts_with(folder)) && fs::read(path).map_or(true, gives)
    };
    let hides_base = |arg: &OsString| {
        let map = arg.as_encoded_bytes().split_once_str("-prefix-map=");
        let old = map.and_then(|(_, map)| map.split_str("=").next());
        old.is_some_and(|old| old != base_name && base_name.starts_with(old))
    };
    let may_reach_code = || {
        !code_is_placeless
            || uses_source_path(order)
            || order.values("-D").any(names_base)
            || words.iter().any(|word| starts_with_any(word, &["-D"]))
            || order
                .args
                .iter()
                .any(|arg| GIVE_PATHS.iter().any(|word| arg.as_encoded_bytes().contains_str(word)))
            || order.args.iter().any(hides_base)
            || files.iter().any(gives_paths)
    };
    let is_named = words.iter().any(|word| !is_private(order, word))
        || files.iter().any(|path| path.starts_with(base));
    order.role == Role::Settings || records_folder(order) || is_named && may_reach_code()
}

/// The private folder may lie in the checkout.
fn is_private(order: &Order, word: &OsStr) -> bool {
    word.as_encoded_bytes().contains_str(order.private.as_os_str().as_encoded_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn native_varies_as_a_flags_value_and_not_as_a_macros() {
        let varies = |line: &str| varying_flag(line.split('|').map(str::as_bytes)).is_some();
        for line in [
            "-march=native",
            "-mcpu=NATIVE+crc",
            "-DA|-mtune=native",
            "--offload-arch=sm_80,native",
            "-mllvm|-mcpu=native",
            "-plugin-opt=mcpu=native",
            "-Wp,-DA,-mllvm,-mcpu=native",
            "-Xopenmp-target|-march=native",
            "--gpu-name|native",
            "-fuse-cuid=random",
        ] {
            assert!(varies(line), "{line}");
        }
        for line in [
            "-DBACKEND=native",
            "-D|BACKEND=native",
            "-DFLAGS=-O2 -march=native -cuid=random",
            "-Wp,-DA,-DBACKEND=native",
            "-record-command-line|clang -D BACKEND=native",
            "-isystem|native",
            "-o|kind=native.o",
            "-fnative-half-type",
        ] {
            assert!(!varies(line), "{line}");
        }
    }
}
