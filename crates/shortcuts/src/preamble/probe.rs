//! Compiles a small sample with and without a precompiled header, which does not save all of the
//! compiler's state.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use bstr::ByteSlice;
use offcc_formats::bitcode::precompiled;

use super::build::Builder;
use crate::ir::{Counted, Ir};
use crate::order::starts_with_any;
use crate::pass::words;

/// Shows pragmas that are still in force: packing, visibility, sections, arithmetic, targets.
const SAMPLE: &str = r#"
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Weverything"
#if defined(__CUDA_ARCH__) && defined(__CUDA__) || defined(__HIP_DEVICE_COMPILE__)
#define OFFCC_SIDE __attribute__((device))
#else
#define OFFCC_SIDE
#endif
#ifdef _OPENMP
#pragma omp declare target
#endif
OFFCC_SIDE struct offcc_type { char offcc_a; double offcc_b; } offcc_variable = {1, 2};
OFFCC_SIDE double offcc_function(double offcc_a) { return offcc_a * offcc_a + __COUNTER__; }
OFFCC_SIDE int offcc_precision = __FLT_EVAL_METHOD__;
#ifdef _OPENMP
#pragma omp end declare target
#endif
double offcc_unmarked_function(double offcc_a) { return offcc_a * offcc_a + offcc_a; }
"#;
const REPEAT: &[u8] = b"offcc_second_reading";

/// `printed` is what the compiler printed as it made `file`.
pub(super) fn check(
    builder: &mut Builder,
    file: &Path,
    pushed: &BTreeSet<Vec<u8>>,
    printed: &[u8],
) -> Result<()> {
    let mut body = Vec::from(SAMPLE);
    // A stack that the headers leave open gives the macro another meaning here.
    for name in pushed.iter().map(|name| name.as_bstr()) {
        let lines = format!(
            "#undef {name}\n#define {name} 7531\n#pragma pop_macro(\"{name}\")\n#if {name} != 7531\n#error\n#endif\n"
        );
        body.extend(lines.bytes());
    }
    body.extend(b"#pragma clang diagnostic pop\n");

    let (code, warnings, _) = compile(builder, &[], &body)?;
    let with_header = words!["-include-pch", file, "-H", "-sys-header-deps"];
    let (mut code_with, mut warnings_with, read_again) = compile(builder, &with_header, &body)?;
    if code != code_with && sort_definitions(file)? {
        (code_with, warnings_with, _) = compile(builder, &with_header, &body)?;
    }
    ensure!(code == code_with, "its headers give other code when they are precompiled");
    ensure!(
        warnings == &warnings_in(printed) | &warnings_with,
        "its headers give other warnings when they are precompiled"
    );
    if read_again || builder.prefix.switches().next().is_some() {
        check_second_reading(builder)?;
    }
    Ok(())
}

/// Mends the order of weak functions such as HIP's `__assert_fail`. Returns whether it changed.
fn sort_definitions(file: &Path) -> Result<bool> {
    let mut bytes = fs::read(file)?;
    let has_changed = precompiled::sort_definitions(&mut bytes).unwrap_or(false);
    has_changed.then(|| fs::write(file, bytes)).transpose()?;
    Ok(has_changed)
}

/// The code's digest, the warnings, and whether `-H` listed a header.
fn compile(
    builder: &mut Builder,
    more: &[&OsStr],
    body: &[u8],
) -> Result<(offcc_cache::Digest, BTreeSet<Vec<u8>>, bool)> {
    // The sample uses none of the headers' functions, which may be an error to a real source.
    let lenient = |word: &OsString| match word.to_str().and_then(|it| it.strip_prefix("-Werror=")) {
        Some(group) => Some(format!("-W{group}").into()),
        None => (!starts_with_any(word, &["-Werror", "-pedantic-errors"])).then(|| word.clone()),
    };
    let settings = Vec::from_iter(builder.settings.iter().filter_map(lenient));
    let action = words![
        "-emit-llvm",
        "-disable-llvm-passes",
        "-fno-caret-diagnostics",
        "-cuid=offcc",
        "-o",
        "-"
    ];
    let output = builder.run(builder.command(&settings, &[more, &action].concat(), body)?);
    let output = output
        .map_err(|_| anyhow::anyhow!("its headers leave a pragma open, or cannot be read twice"))?;
    let warnings = warnings_in(&output.stderr);
    let lists_header = output
        .stderr
        .lines()
        .any(|line| line.strip_prefix(b"\x1b[0m").unwrap_or(line).starts_with(b". "));
    Ok((
        Ir(output.stdout).digest(Counted { locations: false, source_folder: true }),
        warnings,
        lists_header,
    ))
}

fn warnings_in(printed: &[u8]) -> BTreeSet<Vec<u8>> {
    let headings = printed.lines().filter(|line| line.contains_str("warning: "));
    headings.map(|line| line.replace("\x1b[0m", "")).collect()
}

/// Switches, and a header without a guard such as `<cassert>`, are read again after the preamble.
/// That must give no code, and leave every macro as it was.
fn check_second_reading(builder: &mut Builder) -> Result<()> {
    // `pop_macro` can remove a switch, and prints nothing.
    let lost = builder.prefix.switches().map(|name| name.as_bstr());
    let lost =
        String::from_iter(lost.map(|name| format!("#ifndef {name}\n#define {name}\n#endif\n")));
    let body =
        [lost.as_bytes(), REPEAT, b"\n", &builder.prefix.undoing(), &builder.prefix.text].concat();
    let command =
        builder.command(builder.settings, &words!["-E", "-P", "-dD", "-w", "-o", "-"], &body)?;
    let output = builder.run(command)?.stdout;
    let (first, second) = output.split_once_str(REPEAT).unwrap_or((b"", &output));
    // Even an equal definition would show, in the notes of diagnostics.
    let is_set_once =
        |switch| first.lines().filter_map(macro_set_by).filter(|it| it.0 == switch).count() == 1;
    ensure!(
        builder.prefix.switches().all(is_set_once),
        "a macro that is defined before its headers is also set elsewhere"
    );
    let macros_after = |text| {
        let mut macros: HashMap<_, _> = ByteSlice::lines(text).filter_map(macro_set_by).collect();
        macros.retain(|_, definition| definition.is_some());
        macros
    };
    let is_silent = |line: &[u8]| line.trim_ascii().is_empty() || macro_set_by(line).is_some();
    ensure!(
        second.lines().all(is_silent) && macros_after(&output[..]) == macros_after(first),
        "one of its headers has no include guard"
    );
    Ok(())
}

/// The name of a macro, and its definition unless the line removes it.
fn macro_set_by(line: &[u8]) -> Option<(&[u8], Option<&[u8]>)> {
    let line = line.trim_ascii();
    let definition = line.strip_prefix(b"#define ");
    let rest = definition.or(line.strip_prefix(b"#undef "))?;
    Some((&rest[..rest.find_byteset(b"( ").unwrap_or(rest.len())], definition))
}
