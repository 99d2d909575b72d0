//! Checks the pragmas that a preamble's headers carry out, as the preprocessor prints them.
//!
//! A pragma that leaves a lasting state passes only where it is known that a precompiled header
//! saves that state, or the headers have undone it by their end.

use anyhow::{Result, bail, ensure};
use bstr::ByteSlice;

use super::words;

/// Clang's pragmas outside its namespaces whose state is lost. It ignores those that it does not know.
const UNSAVED: [&str; 6] =
    ["weak", "redefine_extname", "options", "align", "OPENCL", "pointers_to_members"];
const OPENMP_ATTRIBUTES: [&str; 3] = ["omp::directive", "omp::sequence", "using omp"];
/// Parts of the warning flags that cover a file's first comments, guard and includes.
const OF_LEADING_LINES: [&str; 13] = [
    "-Wall\"",
    "-Wcomment",
    "-Weverything",
    "-Wmost",
    "-Wpedantic",
    "-Wreserved-",
    "-Wtrigraphs",
    "-Wunused-macros",
    "escape",
    "include",
    "pragma-once",
    "unicode",
    "utf8",
];

/// The other regions that pragmas open and close. Clang saves none that is still open.
#[derive(Default, PartialEq)]
struct Depths {
    visibility: i64,
    host_device: i64,
    openmp: i64,
}

/// What the pragmas do to warnings.
pub(super) struct Diagnostics {
    /// The flags that they turn on.
    pub(super) enabled: Vec<Vec<u8>>,
    /// Whether a `diagnostic push` has no `pop`, as in Thrust's headers.
    pub(super) is_left_pushed: bool,
}

/// Fails with the reason as a clause.
pub(super) fn check(preprocessed: &[u8], has_openmp: bool) -> Result<Diagnostics> {
    let (mut depths, mut enabled) = (Depths::default(), Vec::new());
    // Whether a warning about leading lines has been changed, now and at each open `push`.
    let (mut reaches_back, mut pushed) = (false, Vec::new());
    let lines = preprocessed.lines();
    for pragma in lines.filter_map(|line| line.trim_ascii_start().strip_prefix(b"#pragma ")) {
        let words = Vec::from_iter(words::of(pragma).filter_map(|word| word.to_str().ok()));
        match words[..] {
            ["GCC" | "clang", "diagnostic", "push"] => pushed.push(reaches_back),
            ["GCC" | "clang", "diagnostic", "pop"] => {
                reaches_back = pushed.pop().unwrap_or(reaches_back)
            }
            ["GCC" | "clang", "diagnostic", level, ..] => {
                reaches_back |= OF_LEADING_LINES.iter().any(|part| pragma.contains_str(part));
                let flag = pragma.split_str("\"").nth(1).filter(|_| level != "ignored");
                enabled.extend(flag.map(Vec::from));
            }
            ["GCC", "visibility", "push", ..] => depths.visibility += 1,
            ["GCC", "visibility", "pop"] => depths.visibility -= 1,
            ["clang", "force_cuda_host_device", "begin"] => depths.host_device += 1,
            ["clang", "force_cuda_host_device", "end"] => depths.host_device -= 1,
            ["omp", ref directive @ ..] if has_openmp => depths.openmp += check_openmp(directive)?,
            // Clang saves these, or they end with their statement, region or file.
            ["clang", "fp" | "optimize" | "loop" | "attribute" | "assume_nonnull", ..] => {}
            ["clang", name, ..] => bail!("its headers have '#pragma clang {name}'"),
            [name, ..] if UNSAVED.contains(&name) => bail!("its headers have '#pragma {name}'"),
            _ => {}
        }
    }
    // A pass reads its leading lines after the preamble, and a plain one before.
    ensure!(!reaches_back, "its headers change a warning about comments or directives");
    ensure!(depths == Depths::default(), "its headers leave a pragma open");
    let has_attribute = || OPENMP_ATTRIBUTES.iter().any(|it| preprocessed.contains_str(it));
    ensure!(!(has_openmp && has_attribute()), "its headers may have OpenMP target regions");
    Ok(Diagnostics { enabled, is_left_pushed: !pushed.is_empty() })
}

/// Returns how many regions the directive opens.
fn check_openmp(directive: &[&str]) -> Result<i64> {
    let has = |word| directive.contains(&word);
    Ok(match directive {
        // Only parsing registers these.
        ["target" | "requires" | "metadirective", ..] | ["begin", "metadirective", ..] => {
            bail!("its headers have OpenMP target regions")
        }
        ["critical", ..] if has("hint") => bail!("its headers give an OpenMP section a hint"),
        ["assumes", ..] => bail!("its headers make an OpenMP assumption about the whole file"),
        // Clang saves which selectors a variant has, but not the text that these take.
        _ if has("variant") && (has("isa") || has("device_num")) => {
            bail!("its headers choose an OpenMP variant by instruction set or device")
        }
        ["declare", "target"] | ["begin", ..] => 1,
        ["end", ..] => -1,
        _ => 0,
    })
}
