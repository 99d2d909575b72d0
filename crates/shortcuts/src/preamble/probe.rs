//! Compiles a small sample with and without a precompiled header, and refuses the header unless
//! code and warnings are equal. This checks every effect of the header that does not depend on the
//! source.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use offcc_cc1::{Args, Meaning, Tag};

use super::compiler::Compiler;
use super::{audit, suppressed, synthetic};
use crate::ir::{DigestOptions, Ir, declarations};
use crate::pass::words;
use crate::pch::AddedAttributes;

/// Shows pragmas that are still in force: packing, visibility, sections, arithmetic, targets.
const SAMPLE: &str = r#"
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Weverything"
// Clang 19 wants the file of an OpenMP device variable to exist.
#line 1 "/dev/null"
#if defined(__CUDA_ARCH__) && defined(__CUDA__) || defined(__HIP_DEVICE_COMPILE__)
#define OFFCC_SIDE __attribute__((device))
#else
#define OFFCC_SIDE
#endif
#ifdef _OPENMP
#pragma omp declare target
#endif
#pragma clang diagnostic warning "-W#warnings"
#warning The warnings that wait for the end of the file come after this one.
struct offcc_aligned { char offcc_a __attribute__((aligned(32))); };
typedef char offcc_is_not_packed[__alignof__(struct offcc_aligned) == 32 ? 1 : -1];
struct offcc_type { char offcc_a; double offcc_b; };
// Clang 22 rejects an OpenMP device variable of a padded type in C, so this has only its size.
OFFCC_SIDE unsigned long offcc_variable = sizeof(struct offcc_type);
OFFCC_SIDE double offcc_function(double offcc_a) { return offcc_a * offcc_a + __COUNTER__; }
OFFCC_SIDE int offcc_precision = __FLT_EVAL_METHOD__;
#ifdef _OPENMP
#pragma omp end declare target
#endif
double offcc_unmarked_function(double offcc_a) { return offcc_a * offcc_a + offcc_a; }
// Debug information shows whether the headers have needed this type to be complete.
void (*offcc_pointer)(__builtin_va_list);
"#;
/// Turns on the warnings about macros that `#pragma clang deprecated`, `restrict_expansion` or
/// `final` has annotated. The line marker leaves the main file, where they are not raised.
const MACRO_ANNOTATION_WARNINGS: &str = r#"
#pragma clang diagnostic warning "-Wdeprecated-pragma"
#pragma clang diagnostic warning "-Wrestrict-expansion"
#pragma clang diagnostic warning "-Wfinal-macro"
# 1 "offcc-macros.h" 1
"#;
/// The status with which Clang ends after a fatal error of LLVM's.
const FATAL_ERROR_STATUS: i32 = 70;
/// Each takes a run of Clang to find.
const MOST_CHOSEN_INSTANCES: usize = 8;

pub(super) struct ProbeResult {
    /// The number of dynamic initialisers that every pass from the preamble emits.
    pub(super) initialisers: u64,
    /// Whether a pass reads one of the headers again, because it has no guard.
    pub(super) reads_again: bool,
}

struct Compiled {
    code: Ir,
    warnings: Vec<Vec<u8>>,
    result: ProbeResult,
}

/// `loading` has the flags that load the precompiled header, and `printed` is what Clang printed
/// while it made that. Fails if the headers leave one of `macros` pushed or annotated.
pub(super) fn check(
    compiler: &mut Compiler,
    loading: &[OsString],
    macros: &BTreeSet<Vec<u8>>,
    printed: &[u8],
) -> Result<ProbeResult> {
    let body = sample(macros);
    let plain = compile(compiler, &words!["-DOFFCC_IS_PLAIN"], &body);
    let plain = plain.context("its headers leave a pragma open")?;
    let loading = Vec::from_iter(loading.iter().map(OsString::as_os_str));
    let with_header = [&loading[..], &words!["-H", "-sys-header-deps"]].concat();
    let with_header = compile(compiler, &with_header, &body)
        .context("its headers cannot be read twice, or always need a part that is not saved")?;
    let [plain_code, code] = declarations::comparable(compiler.pass, plain.code, with_header.code);
    let digest = |ir: Ir| ir.digest(DigestOptions { locations: false, source_folder: true });
    ensure!(
        digest(plain_code) == digest(code),
        "its headers give other code when they are precompiled"
    );
    ensure!(
        plain.warnings == [warnings_in(printed), with_header.warnings].concat(),
        "its headers give other warnings when they are precompiled"
    );
    Ok(with_header.result)
}

fn sample(macros: &BTreeSet<Vec<u8>>) -> String {
    let names = || macros.iter().map(|name| name.as_bstr());
    // Clang saves no annotation, so only the plain compile needs to use each macro. A use after the
    // preamble would hide a difference in `-Wunused-macros`.
    let mut text = [SAMPLE, MACRO_ANNOTATION_WARNINGS, "#ifdef OFFCC_IS_PLAIN\n"].concat();
    text.extend(names().map(|name| format!("#ifdef {name}\n#endif\n")));
    text += "#endif\n";
    // If the headers left a `push_macro` open, `pop_macro` changes the value and reaches the
    // `#error`.
    text.extend(names().map(|name| {
        format!(
            "#undef {name}\n#define {name} 7531\n#pragma pop_macro(\"{name}\")\n\
            #if {name} != 7531\n#error\n#endif\n#undef {name}\n"
        )
    }));
    text + "#pragma clang diagnostic pop\n"
}

fn compile(compiler: &mut Compiler, more: &[&OsStr], body: &str) -> Result<Compiled> {
    // The sample uses none of the headers' functions, so `-Werror` could fail it where a real
    // source passes.
    let as_warning = |(flag, tag): (&OsStr, Tag)| -> Option<(OsString, Tag)> {
        if !tag.has(Meaning::WarningsAsErrors) {
            return Some((flag.into(), tag));
        }
        let group = flag.to_str()?.strip_prefix("-Werror=")?;
        Some((format!("-W{group}").into(), Tag::default()))
    };
    let lenient = Vec::from_iter(compiler.options.iter().filter_map(as_warning));
    let options = Args::from_iter(lenient.iter().map(|(flag, tag)| (flag.as_os_str(), *tag)));
    let action = words![
        "-emit-llvm",
        "-emit-llvm-uselists",
        "-disable-llvm-passes",
        "-fno-caret-diagnostics",
        "-cuid=offcc",
        "-o",
        "-"
    ];
    let command = compiler.command(&options, &[more, &action].concat(), body.as_bytes())?;
    let output = compiler.run(command)?;
    let is_header = |line: &[u8]| {
        let name = line.strip_prefix(b"\x1b[0m").unwrap_or(line).strip_prefix(b". ");
        name.is_some_and(|name| {
            name != b"offcc-macros.h" && name != synthetic::VA_LIST_NAME.as_bytes()
        })
    };
    let ir = Ir(output.stdout);
    Ok(Compiled {
        warnings: warnings_in(&output.stderr),
        result: ProbeResult {
            initialisers: super::count_initialisers(ir.functions()),
            reads_again: output.stderr.lines().any(is_header),
        },
        code: ir,
    })
}

fn warnings_in(printed: &[u8]) -> Vec<Vec<u8>> {
    let headings = printed.lines().filter(|line| line.contains_str("warning: "));
    headings.map(|line| line.replace("\x1b[0m", "")).collect()
}

/// Checks that this Clang stops at a poisoned function even if only a dead branch calls it, and at a
/// guarded one even in an unevaluated operand.
///
/// The instantiations that the headers leave to every pass may choose a guarded instance. This takes
/// its guard out of `file`, and [`check`] then shows whether it has warnings.
pub(super) fn check_poison(
    compiler: &mut Compiler,
    file: &Path,
    loading: &[OsString],
    guarded: &AddedAttributes,
) -> Result<()> {
    let action = words![
        "-emit-llvm-only",
        "-disable-llvm-passes",
        "-Wno-everything",
        "-Wuser-defined-warnings"
    ];
    let more = Vec::from_iter(loading.iter().map(OsString::as_os_str).chain(action));
    let both = audit::host_device_attribute(compiler.pass);
    let mut expect_stop = |body: String| {
        let command = compiler.command(compiler.options, &more, body.as_bytes())?;
        let output = compiler.cache.observe(compiler.task, command)?.output;
        ensure!(output.status.code() == Some(FATAL_ERROR_STATUS), audit::UNKNOWN_LAYOUT);
        Ok(suppressed::stopped_at(&output.stderr))
    };
    if !guarded.is_empty() {
        let instance =
            expect_stop(format!("decltype({}()) *offcc_pointer;\n", suppressed::GUARDED))?;
        ensure!(instance.is_some(), audit::UNKNOWN_LAYOUT);
    }
    for _ in 0..MOST_CHOSEN_INSTANCES {
        let body = format!("{both} void offcc_function(void) {{ if (0) {}(); }}\n", audit::CALLER);
        let Some(instance) = expect_stop(body)? else { return Ok(()) };
        let mut bytes = fs::read(file)?;
        guarded.remove(&mut bytes, instance).context(audit::UNKNOWN_LAYOUT)?;
        fs::write(file, bytes)?;
    }
    bail!("its headers use many instances whose warnings may be lost; include them with -isystem")
}
