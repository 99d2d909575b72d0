//! Which files a preamble holds, under which names, and what is said about them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use offcc_testkit::Llvm;

use crate::project::{HIP, HOST, OFFCC, PTX, Project};
use crate::trap::Fate::{Declined, Refused, Used};
use crate::trap::{Traps, padded};

/// Puts its own name into the code in every way.
const NAMED: &str = "__device__ char file[] = __FILE__;
    template <class T> __device__ const char *place(T) { return __builtin_FILE(); }
    template <class T> __device__ const char *type(T) { return __PRETTY_FUNCTION__; }
    inline __device__ const char *lambda() { return type([] {}); }";
const NAMES: &str = "__global__ void k(const char **p) { p[0] = place(1), p[1] = lambda(); }";

#[test]
fn headers_keep_their_spelling() {
    for llvm in Llvm::ALL {
        let traps = Traps::with(llvm);
        for name in ["named.h", "inc/below.h", "with space/a b.h"] {
            traps.write(name, padded(NAMED));
        }
        symlink("inc", traps.path("link")).unwrap();
        let absolute = traps.path("inc").display().to_string();
        let spellings = [
            ("dot", "", "\"./named.h\""),
            ("src/up", "-MMD -MP", "\"../named.h\""),
            ("search", "-I./link/../inc/ -MD", "<below.h>"),
            ("quote", "-iquote link -MMD", "\"below.h\""),
            ("system", &format!("-isystem {absolute} -MMD -MP"), "<below.h>"),
            ("space", "'-Iwith space' -MD -MP", "\"a b.h\""),
        ];
        for (name, flags, header) in &spellings[..if llvm == Llvm::V19 { 2 } else { 6 }] {
            let flags = format!("{PTX} -gline-tables-only {flags}");
            traps.source(name, &flags, &format!("#include {header}"), NAMES, Used);
        }
    }
}

#[test]
fn depfiles_list_what_the_preamble_read_or_asked_after() {
    let traps = Traps::with(Llvm::V22);
    let odd = OsStr::from_bytes(b"caf\xe9 $#.h");
    traps.write(odd, "int odd;");
    traps.write("asked.h", "");
    let includes = b"#include \"caf\xe9 $#.h\"\n#if __has_include(\"asked.h\")\n#endif\n";
    traps.write("odd.h", [padded("").as_bytes(), includes].concat());
    traps.source("odd", &format!("{HOST} -MMD -MP"), "#include \"odd.h\"", "int a = odd;", Used);
    traps.write("forced.h", padded(NAMED));
    traps.source("forced", &format!("{PTX} -MD -MP -include forced.h"), "", NAMES, Used);
}

#[test]
fn guards() {
    let traps = Traps::with(Llvm::V22);
    let bulk = format!("/*{}*/\n", " ".repeat(100_000));
    traps.write("sys/twice.h", format!("{bulk}void f(int = 1);"));
    let system = format!("{HOST} -isystem sys");
    traps.source("no guard", &system, "#include <twice.h>", "", Refused("read twice"));
    traps.write("sys/step.h", format!("{bulk}#ifdef A\n#define B 1\n#endif\n#define A\n"));
    let body = "#ifdef B\nint b;\n#endif";
    traps.source("macros", &system, "#include <step.h>", body, Refused("no include guard"));
    traps.write("sys/check.h", format!("{bulk}#undef CHECK\n#define CHECK 1\n"));
    traps.source("harmless", &system, "#include <check.h>", "int a = CHECK;", Used);

    let guarded = |guard, text| format!("#ifndef {guard}\n#define {guard}\n{text}\n#endif\n");
    traps.write("asks.h", padded("#ifdef OUTER_H\nint inside;\n#endif"));
    traps.write("outer.h", guarded("OUTER_H", "#include \"asks.h\"\nint outer;"));
    traps.source("asked", HOST, "#include \"outer.h\"", "int a;", Used);
    traps.write("ring.h", padded("#include \"ring start.h\"\nint ring;"));
    traps.write("ring start.h", "#pragma once\n#include \"ring.h\"\nint start = 1;");
    traps.source("ring", HOST, "#include \"ring start.h\"", "int a;", Used);

    // Another source has made a preamble of a header that this one never reaches.
    traps.write("skipped.h", padded("int skipped = 1;"));
    traps.write("copy.h", guarded("SAME_H", "#include \"skipped.h\""));
    traps.write("original.h", guarded("SAME_H", "#include \"copy.h\""));
    traps.source("same guard", HOST, "#include \"skipped.h\"", "int a;", Used);
    traps.write("same guard.cu", "#include \"original.h\"");
    let tally = traps.check(&format!("{HOST} '-DTRAP=same guard' 'same guard.cu'"));
    assert_eq!(tally.hits("preamble"), 0);
}

#[test]
fn macros_that_are_defined_before_an_include() {
    let traps = Traps::with(Llvm::V22);
    let sees = "#ifdef N\nint n = N;\n#endif";
    let before = |name: &str, header: &str| {
        traps.write(format!("{name}.h"), padded(header));
        format!("#define N 1\n#include \"{name}.h\"")
    };
    traps.source("switch", PTX, &before("switch", sees), "__device__ int a = N;", Used);
    traps.source("warned", HOST, &before("warned", "#warning old"), "", Used);
    let changed = Refused("also set elsewhere");
    traps.source("repeated", HOST, &before("repeated", "#define N 1"), sees, changed);
    traps.source("undone", HOST, &before("undone", "#undef N"), sees, changed);
    let silent = format!("{HOST} -w");
    traps.source("redone", &silent, &before("redone", "#define N 2"), sees, changed);
    let unused = format!("{HOST} -Wunused-macros");
    traps.source("unused", &unused, &before("unused", sees), "", Refused("other warnings"));

    let only_warned = format!("{HOST} -Werror=unused-macros -Wno-error=unused-macros");
    traps.source("group", &only_warned, &before("group", sees), "", Refused("other warnings"));
    traps.write("push.h", "#pragma once\n#pragma push_macro(\"N\")\n");
    let popped = format!("#include \"push.h\"\n{}", before("popped", "#pragma pop_macro(\"N\")"));
    traps.source("popped", HOST, &popped, sees, changed);

    traps.write("first.h", padded(""));
    // A refused switch holds up no shorter preamble.
    let uses = [0, 1, 2, 3].map(|n| {
        let includes = "#include \"first.h\"\n#define _GNU_SOURCE 1\n#include <stddef.h>";
        traps.write("shorter.cu", format!("{includes}\nint a = {n};"));
        traps.check(&format!("{HOST} -DTRAP=shorter shorter.cu")).hits("preamble")
    });
    assert_eq!(uses, [0, 0, 1, 1]);

    traps.write("sees.h", format!("#pragma once\n{sees}\n"));
    let includes = "#include \"first.h\"\n#define N (1)\n#include \"sees.h\"";
    traps.source("no switch", HOST, includes, "int a = n;", Used);

    // Each value has a preamble of its own.
    for (value, uses) in [(2, 0), (2, 1), (3, 0)] {
        let body = format!("int a = n + {uses};");
        traps.write("value.cu", format!("#define N {value}\n#include \"switch.h\"\n{body}"));
        assert_eq!(traps.check(&format!("{HOST} value.cu")).hits("preamble"), uses);
    }

    // A switch that is a header's guard keeps that header's includes from being read.
    traps.write("bulk.h", padded("int bulk = 1;"));
    traps.write("outer.h", "#ifndef OUTER_H\n#define OUTER_H\n#include \"bulk.h\"\n#endif\n");
    traps.source("guard", HOST, "#define OUTER_H\n#include \"bulk.h\"", "int a;", Used);
    traps.write("guard.cu", "#define OUTER_H\n#include \"outer.h\"");
    assert_eq!(traps.check(&format!("{HOST} -DTRAP=guard guard.cu")).hits("preamble"), 0);
}

#[test]
fn warnings_are_those_of_a_plain_pass() {
    let traps = Traps::with(Llvm::V22);
    traps.header("in header", PTX, "#warning old", "", Used);
    traps.header("in colour", &format!("{PTX} -fcolor-diagnostics"), "#warning old", "", Used);
    let template = "template <class T> int f(T) {}";
    traps.header("in template", HOST, template, "int a = f(1);", Declined);
    traps.header("in source", HOST, "", "int f() {}", Used);
    traps.header("in both", HOST, "#warning old", "int f() {}", Used);
    traps.write("before.h", padded("#warning old"));
    traps.source("before", HOST, "/* /* */\n#include \"before.h\"", "", Declined);
    // A note counts the lines of the text that macros have pasted so far.
    let pastes = "#define PASTE(a, b) a##b\nint PASTE(x, y);";
    traps.header("pasted", HOST, pastes, "#define P(a, b) a##b\nchar c = P(30, 0);", Declined);
    // As in MPICH's mpi.h.
    let tagged = "static const int tag __attribute__((type_tag_for_datatype(mpi, int))) = 7;
        void send(void *, int) __attribute__((pointer_with_type_tag(mpi, 1, 2)));";
    traps.header("type tag", HOST, tagged, "void f(long *a) { send(a, 7); }", Refused("TypeTag"));
    let all = format!("{HOST} -Wall");
    traps.header("unused", &all, "static int f() { return 1; }", "int a;", Declined);
    let (unused, calls) =
        ("static __device__ int f() { return 1; }", "__device__ int g() { return f(); }");
    traps.header("unused on a device", &format!("{PTX} -Wall"), unused, "int a;", Declined);
    traps.write("strict.h", padded(unused));
    let strict = format!("{PTX} -Werror=most strict.cu");
    for end in ["", "int a;"] {
        traps.write("strict.cu", format!("#include \"strict.h\"\n{calls}{end}"));
        assert_eq!(traps.check(&strict).hits("preamble"), u64::from(!end.is_empty()));
    }
    traps.write("strict.cu", "#include \"strict.h\"");
    traps.offcc(&strict).fails_with("unused function 'f'");
    let unneeded = format!("{PTX} -Wunneeded-internal-declaration");
    traps.header("unneeded", &unneeded, unused, "decltype(f()) a;", Declined);
}

#[test]
fn a_source_that_completes_a_class_warns_of_its_unused_field() {
    let traps = Traps::with(Llvm::V22);
    let (all, method) = (format!("{HOST} -Wall"), "int C::get() { return 1; }");
    let class = "class C { int field; public: static int get(); };";
    let unused = Refused("private field");
    traps.header("member", &all, class, method, unused);
    traps.header("device", &format!("{PTX} -Wunused"), class, method, unused);
    traps.header("alias", &all, class, "using A = C; int A::get() { return 1; }", unused);
    traps.header("friend", &all, "class C { int field; friend void f(); };", "void f() {}", unused);
    let on = "#pragma clang diagnostic warning \"-Wunused-private-field\"";
    traps.header("pragma", HOST, &format!("{on}\n{class}"), method, unused);
    let copied = format!("{class} inline C copy(C &c) {{ return c; }}");
    traps.header("copied", &all, &copied, method, unused);
    let used = "class C { int field; public: static int get(); int peek() { return field; } };";
    traps.header("used", &all, used, method, Used);
    traps.header("template", &all, &format!("template <class> {class} C<int> *c;"), "", Used);
    traps.header("quiet", &format!("{all} -Wno-unused-private-field"), class, method, Used);

    // It gets a preamble that ends before the class.
    traps.write("bulk.h", padded(""));
    traps.write("class.h", format!("#pragma once\n#include \"bulk.h\"\n{class}"));
    let uses = [0, 1, 2, 3, 4].map(|n| {
        traps.write("class.cu", format!("#include \"class.h\"\n{method} int a = {n};"));
        traps.check(&format!("{all} class.cu")).hits("preamble")
    });
    assert_eq!(uses, [0, 0, 0, 0, 1]);
}

#[test]
fn concurrent_compiles_build_only_the_longest_preamble_and_only_once() {
    let traps = Traps::with(Llvm::V22);
    traps.write("first.h", padded(""));
    traps.write("second.h", "#pragma once\n#include <cstddef>\n");
    let line = |n: u8| {
        let includes = "#include \"first.h\"\n#include \"second.h\"";
        traps.write(format!("{n}.cu"), format!("{includes}\nint a = {n};"));
        format!("{HOST} {n}.cu -o {n}.o")
    };
    traps.build(&line(0));
    let start = |line: String| traps.start(OFFCC).args(traps.words(&line)).spawn().unwrap();
    for mut build in [1, 2, 3].map(line).map(start) {
        assert!(build.wait().unwrap().success());
    }
    assert_eq!(traps.stats()["kinds"]["preamble"]["misses"], 1);
}

#[test]
fn a_header_beside_its_includer_and_through_a_search_folder_has_one_preamble() {
    let traps = Traps::with(Llvm::V22);
    traps.write("src/gpu/common.h", padded("const char *name() { return __FILE__; }"));
    let uses =
        [("a", "common.h"), ("b", "common.h"), ("c", "gpu/common.h")].map(|(name, header)| {
            traps
                .write(format!("src/gpu/{name}.cu"), format!("#include \"{header}\"\nint {name};"));
            let tally = traps.check(&format!("{HOST} -Isrc -MD src/gpu/{name}.cu"));
            (tally.runs("preamble"), tally.hits("preamble"))
        });
    assert_eq!(uses, [(0, 0), (1, 1), (0, 1)]);
}

#[test]
fn a_few_lines_more_than_a_stored_preamble_are_not_worth_another() {
    let traps = Traps::with(Llvm::V22);
    traps.write("common.h", padded(""));
    let builds = [("a", 1), ("b", 1), ("a", 2), ("b", 2), ("a", 3)].map(|(name, value)| {
        traps.write(
            format!("{name}.h"),
            format!("#pragma once\n#include \"common.h\"\nint {name}();"),
        );
        traps.write(format!("{name}.cu"), format!("#include \"{name}.h\"\nint n = {value};"));
        traps.check(&format!("{HOST} {name}.cu")).runs("preamble")
    });
    assert_eq!(builds, [0, 1, 0, 0, 0]);
}

#[test]
fn thrust_gets_a_preamble() {
    let mut project = Project::new();
    project.flags.retain(|flag| !flag.starts_with("-nogpu"));
    let [_, second] = [1, 2].map(|n| {
        let body = format!("thrust::pair<int, int> f() {{ return {{{n}, 0}}; }}");
        project
            .write("a.cu", format!("#include <thrust/pair.h>\n#include <cuda/std/tuple>\n{body}"));
        project.build("--offload-arch=sm_80 --cuda-host-only -O2 -c a.cu")
    });
    assert_eq!((second.hits("preamble"), &*second.reasons()), (1, ""));
}

#[test]
#[ignore = "long tier"]
fn the_real_runtimes_headers_get_preambles() {
    let hip = format!("{} {HIP}", Llvm::V22.hip_flags().join(" "));
    let openmp = "-x c++ -fopenmp -nogpulib --offload-arch=sm_80 -O2 -c".to_owned();
    for (flags, header, start) in [
        (format!("{hip} -fgpu-rdc"), "hip/hip_runtime.h", "__device__"),
        (hip, "hip/hip_runtime.h", "__device__"),
        (openmp, "omp.h", "#pragma omp declare target"),
    ] {
        let mut project = Project::new();
        project.flags.retain(|flag| !flag.starts_with("-nogpu"));
        let [_, second] = ["sinf", "expf"].map(|name| {
            let includes = format!("#include <{header}>\n#include <cmath>\n#include <cstdio>");
            let function = format!("{start}\nfloat f(float x) {{ return {name}(x); }}");
            let end = if header == "omp.h" { "#pragma omp end declare target" } else { "" };
            project.write("a.cu", format!("{includes}\n{function}\n{end}"));
            project.check(&format!("{flags} a.cu"))
        });
        assert_eq!((second.hits("preamble"), &*second.reasons()), (2, ""), "{flags}");
    }
}
