//! Which files a preamble holds, how their paths are spelled, and their depfiles and warnings.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use offcc_testkit::Llvm;

use crate::cases::Expected::{Declined, Refused, Used};
use crate::cases::{Cases, padded};
use crate::project::{HIP, HOST, OFFCC, PTX, Project};

/// A header whose path reaches the generated code in every possible way.
const NAMED: &str = "__device__ char file[] = __FILE__;
    template <class T> __device__ const char *place(T) { return __builtin_FILE(); }
    template <class T> __device__ const char *type(T) { return __PRETTY_FUNCTION__; }
    inline __device__ const char *lambda() { return type([] {}); }";
const NAMES: &str = "__global__ void k(const char **p) { p[0] = place(1), p[1] = lambda(); }";

#[test]
fn headers_keep_their_spelling() {
    for llvm in Llvm::of_tier() {
        let cases = Cases::with(llvm);
        for name in ["named.h", "inc/below.h", "with space/a b.h"] {
            cases.write(name, padded(NAMED));
        }
        symlink("inc", cases.path("link")).unwrap();
        let absolute = cases.path("inc").display().to_string();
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
            cases.source(name, &flags, &format!("#include {header}"), NAMES, Used);
        }
    }
}

#[test]
fn depfiles_list_what_the_preamble_read_or_asked_after() {
    let cases = Cases::with(Llvm::V22);
    let odd = OsStr::from_bytes(b"caf\xe9 $#.h");
    cases.write(odd, "int odd;");
    cases.write("asked.h", "");
    let includes = b"#include \"caf\xe9 $#.h\"\n#if __has_include(\"asked.h\")\n#endif\n";
    cases.write("odd.h", [padded("").as_bytes(), includes].concat());
    cases.source("odd", &format!("{HOST} -MMD -MP"), "#include \"odd.h\"", "int a = odd;", Used);
    cases.write("forced.h", padded(NAMED));
    cases.source("forced", &format!("{PTX} -MD -MP -include forced.h"), "", NAMES, Used);
}

#[test]
fn guards() {
    let cases = Cases::with(Llvm::V22);
    let bulk = format!("/*{}*/\n", " ".repeat(100_000));
    cases.write("sys/twice.h", format!("{bulk}void f(int = 1);"));
    let system = format!("{HOST} -isystem sys");
    cases.source("no guard", &system, "#include <twice.h>", "", Refused("read twice"));
    cases.write("sys/step.h", format!("{bulk}#ifdef A\n#define B 1\n#endif\n#define A\n"));
    let body = "#ifdef B\nint b;\n#endif";
    cases.source("macros", &system, "#include <step.h>", body, Refused("no include guard"));
    cases.write("sys/check.h", format!("{bulk}#undef CHECK\n#define CHECK 1\n"));
    cases.source("harmless", &system, "#include <check.h>", "int a = CHECK;", Used);

    let guarded = |guard, text| format!("#ifndef {guard}\n#define {guard}\n{text}\n#endif\n");
    cases.write("asks.h", padded("#ifdef OUTER_H\nint inside;\n#endif"));
    cases.write("outer.h", guarded("OUTER_H", "#include \"asks.h\"\nint outer;"));
    cases.source("asked", HOST, "#include \"outer.h\"", "int a;", Used);
    cases.write("ring.h", padded("#include \"ring start.h\"\nint ring;"));
    cases.write("ring start.h", "#pragma once\n#include \"ring.h\"\nint start = 1;");
    cases.source("ring", HOST, "#include \"ring start.h\"", "int a;", Used);

    // Another source has made a preamble of a header that this one never reaches.
    cases.write("skipped.h", padded("int skipped = 1;"));
    cases.write("copy.h", guarded("SAME_H", "#include \"skipped.h\""));
    cases.write("original.h", guarded("SAME_H", "#include \"copy.h\""));
    cases.source("same guard", HOST, "#include \"skipped.h\"", "int a;", Used);
    cases.write("same guard.cu", "#include \"original.h\"");
    let counters = cases.check(&format!("{HOST} '-DOFFCC_CASE=same guard' 'same guard.cu'"));
    assert_eq!(counters.hits("preamble"), 0);
}

#[test]
#[ignore = "long tier"]
fn macros_that_are_defined_before_an_include() {
    let cases = Cases::with(Llvm::V22);
    let sees = "#ifdef N\nint n = N;\n#endif";
    let before = |name: &str, header: &str| {
        cases.write(format!("{name}.h"), padded(header));
        format!("#define N 1\n#include \"{name}.h\"")
    };
    cases.source("switch", PTX, &before("switch", sees), "__device__ int a = N;", Used);
    cases.source("warned", HOST, &before("warned", "#warning old"), "", Used);
    let changed = Refused("also set elsewhere");
    cases.source("repeated", HOST, &before("repeated", "#define N 1"), sees, changed);
    cases.source("undone", HOST, &before("undone", "#undef N"), sees, changed);
    let silent = format!("{HOST} -w");
    cases.source("redone", &silent, &before("redone", "#define N 2"), sees, changed);
    let unused = format!("{HOST} -Wunused-macros");
    cases.source("unused", &unused, &before("unused", sees), "", Refused("other warnings"));

    let only_warned = format!("{HOST} -Werror=unused-macros -Wno-error=unused-macros");
    cases.source("group", &only_warned, &before("group", sees), "", Refused("other warnings"));
    cases.write("push.h", "#pragma once\n#pragma push_macro(\"N\")\n");
    let popped = format!("#include \"push.h\"\n{}", before("popped", "#pragma pop_macro(\"N\")"));
    cases.source("popped", HOST, &popped, sees, changed);

    cases.write("first.h", padded(""));
    // A refusal because of a leading macro does not delay a shorter preamble.
    let uses = [0, 1, 2, 3].map(|n| {
        let includes = "#include \"first.h\"\n#define _GNU_SOURCE 1\n#include <stddef.h>";
        cases.write("shorter.cu", format!("{includes}\nint a = {n};"));
        cases.check(&format!("{HOST} -DOFFCC_CASE=shorter shorter.cu")).hits("preamble")
    });
    assert_eq!(uses, [0, 1, 1, 1]);

    cases.write("sees.h", format!("#pragma once\n{sees}\n"));
    let includes = "#include \"first.h\"\n#define N (1)\n#include \"sees.h\"";
    cases.source("no switch", HOST, includes, "int a = n;", Used);

    // Each value has a preamble of its own.
    for (value, uses) in [(2, 0), (2, 1), (3, 0)] {
        let body = format!("int a = n + {uses};");
        cases.write("value.cu", format!("#define N {value}\n#include \"switch.h\"\n{body}"));
        assert_eq!(cases.check(&format!("{HOST} value.cu")).hits("preamble"), uses);
    }

    // If a leading macro is a header's guard, that header's includes are never read.
    cases.write("bulk.h", padded("int bulk = 1;"));
    cases.write("outer.h", "#ifndef OUTER_H\n#define OUTER_H\n#include \"bulk.h\"\n#endif\n");
    cases.source("guard", HOST, "#define OUTER_H\n#include \"bulk.h\"", "int a;", Used);
    cases.write("guard.cu", "#define OUTER_H\n#include \"outer.h\"");
    assert_eq!(cases.check(&format!("{HOST} -DOFFCC_CASE=guard guard.cu")).hits("preamble"), 0);
}

#[test]
fn conditions_before_an_include() {
    let cases = Cases::with(Llvm::V22);
    cases.write("one.h", padded("int one = 1;\n#define FROM_HEADER"));
    cases.write("two.h", padded("int two = 2;"));
    let either =
        |condition| format!("#{condition}\n#include \"one.h\"\n#else\n#include \"two.h\"\n#endif");
    cases.source("taken", HOST, &either("if __cplusplus"), "int a = one;", Used);
    cases.source("not taken", HOST, &either("ifdef __CUDA_ARCH__"), "int a = two;", Used);
    cases.source("searched", HOST, &either("if __has_include(<stddef.h>)"), "int a = one;", Used);
    let changed = Refused("change what an #if");
    cases.source("changed", HOST, &either("ifndef FROM_HEADER"), "int a = one;", changed);
    let place = Refused("depend on the file");
    cases.source("line", HOST, &format!("\n{}", either("if __LINE__ == 2")), "int a = one;", place);
    let hidden = format!("#define HERE __LINE__\n\n{}", either("if HERE == 3"));
    cases.source("line by macro", HOST, &hidden, "int a = one;", place);
    let nested = either("if __INCLUDE_LEVEL__ == 1");
    cases.write("nested.h", format!("#pragma once\n{nested}\n"));
    cases.write("nested.cu", "#include \"nested.h\"\n");
    for number in 0..4 {
        cases.write("nested.cu", format!("#include \"nested.h\"\nint a = one + {number};"));
        cases.check(&format!("{HOST} nested.cu"));
    }
}

#[test]
fn a_header_that_renames_itself_is_not_precompiled() {
    let cases = Cases::with(Llvm::V22);
    let (flags, renamed) = (format!("{PTX} -gline-tables-only"), Refused("#line"));
    for (name, directive) in [("line", "#line 50 \"gen.y\""), ("marker", "# 50 \"gen.y\"")] {
        cases.header(name, &flags, &format!("{directive}\n{NAMED}"), NAMES, renamed);
    }
    cases.write("inc/absolute.h", padded(&format!("#  line 50 \"gen.y\"\n{NAMED}")));
    let search = format!("{flags} -I{}", cases.path("inc").display());
    cases.source("absolute", &search, "#include <absolute.h>", NAMES, renamed);
    cases.header("number only", &flags, &format!("#line 50\n{NAMED}"), NAMES, Used);
}

#[test]
fn warnings_are_those_of_a_plain_pass() {
    let cases = Cases::with(Llvm::V22);
    cases.header("in header", PTX, "#warning old", "", Used);
    cases.header("in colour", &format!("{PTX} -fcolor-diagnostics"), "#warning old", "", Used);
    let template = "template <class T> int f(T) {}";
    cases.header("in template", HOST, template, "int a = f(1);", Used);
    let both = format!("#warning old\n{template}\n#warning older");
    let (twice, in_colour) = ("int a = f(1), b = f(1.0);", format!("{HOST} -fcolor-diagnostics"));
    cases.header("one file", HOST, &both, twice, Used);
    cases.header("highlighted", &in_colour, &both, twice, Declined);
    cases.header("no carets", &format!("{in_colour} -fno-caret-diagnostics"), &both, twice, Used);
    cases.write("inner.h", padded(template));
    cases.write("outer.h", "#pragma once\n\n#include \"inner.h\"\nint outer();");
    cases.source("nested", HOST, "\n\n#include \"outer.h\"", "int a = f(1);", Used);
    cases.source("forced", &format!("{HOST} -include outer.h"), "", "int a = f(1);", Used);
    cases.header("note", HOST, "[[deprecated]] int f();", "int a = f();", Used);
    let layout = "struct S { char c; int i; }; template <class T> struct P { char c; T t; };";
    cases.header("layout", &format!("{HOST} -Wpadded"), layout, "S s; P<int> p;", Declined);
    let (all, alias) = (format!("{HOST} -Wall"), "inline void f() { using A = int; }");
    cases.header("alias", &all, alias, "int g() { int unused; return 1; }", Used);
    cases.header("aliases", &all, alias, "void g() { using B = int; }", Declined);
    cases.header("in source", HOST, "", "int f() {}", Used);
    cases.header("in both", HOST, "#warning old", "int f() {}", Used);
    cases.write("before.h", padded("#warning old"));
    cases.source("before", HOST, "/* /* */\n#include \"before.h\"", "", Declined);
    // A note counts the lines of the text that macros have pasted so far.
    let pastes = "#define PASTE(a, b) a##b\nint PASTE(x, y);";
    cases.header("pasted", HOST, pastes, "#define P(a, b) a##b\nchar c = P(30, 0);", Declined);
    // As in MPICH's mpi.h.
    let tagged = "static const int tag __attribute__((type_tag_for_datatype(mpi, int))) = 7;
        void send(void *, int) __attribute__((pointer_with_type_tag(mpi, 1, 2)));";
    cases.header("type tag", HOST, tagged, "void f(long *a) { send(a, 7); }", Refused("TypeTag"));
    let all = format!("{HOST} -Wall");
    cases.header(
        "unused",
        &all,
        "static int f() { return 1; }",
        "static int g() { return 2; }",
        Used,
    );
    let (unused, calls) =
        ("static __device__ int f() { return 1; }", "__device__ int g() { return f(); }");
    cases.header("unused on a device", &format!("{PTX} -Wall"), unused, "int a;", Used);
    cases.write("strict.h", padded(unused));
    let strict = format!("{PTX} -Werror=most strict.cu");
    for end in ["", "int a;"] {
        cases.write("strict.cu", format!("#include \"strict.h\"\n{calls}{end}"));
        assert_eq!(cases.check(&strict).hits("preamble"), u64::from(!end.is_empty()));
    }
    cases.write("strict.cu", "#include \"strict.h\"");
    cases.offcc(&strict).fails_with("unused function 'f'");
    let unneeded = format!("{PTX} -Wunneeded-internal-declaration");
    cases.header("unneeded", &unneeded, unused, "decltype(f()) a;", Used);
}

#[test]
#[ignore = "long tier"]
fn a_source_that_completes_a_class_warns_of_its_unused_field() {
    let cases = Cases::with(Llvm::V22);
    let (all, method) = (format!("{HOST} -Wall"), "int C::get() { return 1; }");
    let class = "class C { int field; public: static int get(); };";
    cases.header("member", &all, class, method, Declined);
    cases.header("device", &format!("{PTX} -Wunused"), class, method, Declined);
    cases.header("alias", &all, class, "using A = C; int A::get() { return 1; }", Declined);
    // There is no member to poison.
    let refused = Refused("private field");
    cases.header(
        "friend",
        &all,
        "class C { int field; friend void f(); };",
        "void f() {}",
        refused,
    );
    let on = "#pragma clang diagnostic warning \"-Wunused-private-field\"";
    cases.header("pragma", HOST, &format!("{on}\n{class}"), method, Declined);
    let copied = format!("{class} inline C copy(C &c) {{ return c; }}");
    cases.header("copied", &all, &copied, method, Declined);
    cases.header("user", &all, class, "C *c; int size = sizeof(C);", Used);
    let used = "class C { int field; public: static int get(); int peek() { return field; } };";
    cases.header("used", &all, used, method, Used);
    cases.header("template", &all, &format!("template <class> {class} C<int> *c;"), "", Used);
    let befriends = "class C { int field; template <class> friend class F; static int get(); };";
    cases.header("template friend", &all, befriends, method, Used);
    cases.header("quiet", &format!("{all} -Wno-unused-private-field"), class, method, Used);

    // It gets a preamble that ends before the class.
    cases.write("bulk.h", padded(""));
    cases.write("class.h", format!("#pragma once\n#include \"bulk.h\"\n{class}"));
    let uses = [0, 1, 2, 3, 4, 5].map(|n| {
        cases.write("class.cu", format!("#include \"class.h\"\n{method} int a = {n};"));
        cases.check(&format!("{all} class.cu")).hits("preamble")
    });
    assert_eq!(uses, [0, 0, 0, 0, 1, 1]);
}

#[test]
fn concurrent_compiles_build_only_the_longest_preamble_and_only_once() {
    let cases = Cases::with(Llvm::V22);
    cases.write("first.h", padded(""));
    cases.write("second.h", "#pragma once\n#include <cstddef>\n");
    let line = |n: u8| {
        let includes = "#include \"first.h\"\n#include \"second.h\"";
        cases.write(format!("{n}.cu"), format!("{includes}\nint a = {n};"));
        format!("{HOST} {n}.cu -o {n}.o")
    };
    cases.build(&line(0));
    let start = |line: String| cases.start(OFFCC).args(cases.words(&line)).spawn().unwrap();
    for mut build in [1, 2, 3].map(line).map(start) {
        assert!(build.wait().unwrap().success());
    }
    assert_eq!(cases.stats()["kinds"]["preamble"]["misses"], 1);
}

#[test]
fn a_header_beside_its_includer_and_through_a_search_folder_has_one_preamble() {
    let cases = Cases::with(Llvm::V22);
    cases.write("src/gpu/common.h", padded("const char *name() { return __FILE__; }"));
    let uses =
        [("a", "common.h"), ("b", "common.h"), ("c", "gpu/common.h")].map(|(name, header)| {
            cases
                .write(format!("src/gpu/{name}.cu"), format!("#include \"{header}\"\nint {name};"));
            let counters = cases.check(&format!("{HOST} -Isrc -MD src/gpu/{name}.cu"));
            (counters.runs("preamble"), counters.hits("preamble"))
        });
    assert_eq!(uses, [(0, 0), (1, 1), (0, 1)]);
}

#[test]
fn a_few_lines_more_than_a_stored_preamble_are_not_worth_another() {
    let cases = Cases::with(Llvm::V22);
    cases.write("common.h", padded(""));
    let builds = [("a", 1), ("b", 1), ("a", 2), ("b", 2), ("a", 3)].map(|(name, value)| {
        cases.write(
            format!("{name}.h"),
            format!("#pragma once\n#include \"common.h\"\nint {name}();"),
        );
        cases.write(format!("{name}.cu"), format!("#include \"{name}.h\"\nint n = {value};"));
        cases.check(&format!("{HOST} {name}.cu")).runs("preamble")
    });
    assert_eq!(builds, [0, 1, 0, 0, 0]);
}

#[test]
#[ignore = "long tier"]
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
    let openmp = |arch| format!("-x c++ -fopenmp -nogpulib --offload-arch={arch} -O2 -c");
    for (flags, header, start) in [
        (format!("{hip} -fgpu-rdc"), "hip/hip_runtime.h", "__device__"),
        (hip, "hip/hip_runtime.h", "__device__"),
        (openmp("sm_80"), "omp.h", "#pragma omp declare target"),
        (openmp("gfx90a"), "omp.h", "#pragma omp declare target"),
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
