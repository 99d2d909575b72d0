//! What a precompiled header does not save for OpenMP's passes.

use offcc_testkit::Llvm;

use crate::cases::Cases;
use crate::cases::Expected::{Declined, Error, Refused, Used};
use crate::project::{HOST, OPENMP};

const TARGET: &str = "int g() { int x;\n#pragma omp target map(from: x)\nx = f(); return x; }";

#[test]
#[ignore = "long tier"]
fn target_regions() {
    let cases = Cases::with(Llvm::V22);
    let region = |pragma| format!("inline void f(int &x) {{\n{pragma} map(x)\nx++; }}");
    let (body, regions) = ("void g(int &x) { f(x); }", Refused("OpenMP target regions"));
    cases.header("region", OPENMP, &region("#pragma omp target"), body, regions);
    cases.header("continued", OPENMP, &region("#pragma omp \\\n target"), body, regions);
    cases.header("macro", OPENMP, &region("#define ON target\n#pragma omp ON"), body, regions);
    let attribute = "inline void f(int &x) { [[omp::directive(target map(x))]] x++; }";
    cases.header("attribute", OPENMP, attribute, body, regions);
    let declared = "#pragma omp declare target\nint v = 1; static int w = 2;
        inline int f() { return v + w; }\n#pragma omp end declare target\ninline int h() { return 3; }";
    let body = "int g() { int x;\n#pragma omp target map(from: x)\nx = f() + h(); return x; }";
    cases.header("declared", OPENMP, declared, body, Used);
    let section = |name, hint| {
        format!("inline void {name}(int &n) {{\n#pragma omp critical(a) {hint}\nn++; }}")
    };
    cases.header("hint", OPENMP, &section("f", ""), &section("g", "hint(2)"), Error("same value"));
    cases.write(
        "c.h",
        format!("#pragma once\nstatic int f() {{ return 1; }}/*{}*/\n", " ".repeat(100_000)),
    );
    cases.source("in C", &OPENMP.replace("c++", "c"), "#include \"c.h\"", TARGET, Used);
    cases.header("requires", OPENMP, "#pragma omp requires unified_shared_memory", "", regions);
}

#[test]
fn variants() {
    let cases = Cases::with(Llvm::V22);
    let variant = |selector| {
        format!(
            "inline int fast() {{ return 2; }}
            #pragma omp declare variant(fast) match({selector})
            inline int f() {{ return 1; }}"
        )
    };
    let (by_set, lost) = (variant("device = {isa(sse2)}"), Refused("instruction set"));
    cases.header("isa", OPENMP, &by_set, TARGET, lost);
    cases.header("simd", &format!("{HOST} -fopenmp-simd"), &by_set, "int n = f();", lost);
    cases.header("arch", OPENMP, &variant("device = {arch(x86_64)}"), TARGET, Used);
}

#[test]
fn pragmas_left_open_reach_the_device_too() {
    let cases = Cases::with(Llvm::V22);
    let body = on_device("int f() { return 1; }");
    let section = "#pragma clang section text=\"t\"";
    cases.header("section", OPENMP, section, &body, Refused("clang section"));
    let scope = "#pragma omp begin declare variant match(device = {kind(any)})";
    let body = format!("{body}\n#pragma omp end declare variant");
    cases.header("scope", OPENMP, scope, &body, Refused("leave a pragma open"));
}

#[test]
fn the_hosts_bitcode_is_checked_like_other_code() {
    let cases = Cases::with(Llvm::V22);
    let header = "template <class T> int size() { return sizeof(T); }
        static auto one = [] {}; inline int f() { return size<decltype(one)>(); }";
    let body =
        on_device("static auto two = [] {}; int g() { return size<decltype(two)>() + f(); }");
    cases.header("unnamed types", &format!("{OPENMP} -O0"), header, &body, Declined);
    let (flags, body) = (format!("{OPENMP} -flto -foffload-lto"), "void g() { asm(\"nop\"); }");
    cases.header("assembly", &flags, "", &on_device(body), Declined);
    // The symbol for the last value holds the offset of its variable.
    let last = "int f(int *a) { int last = 0;
        #pragma omp parallel for lastprivate(conditional: last)
        for (int i = 0; i < 9; i++) if (a[i]) last = i; return last; }";
    cases.header("offset", &format!("{OPENMP} --offload-host-only"), "", last, Declined);
}

fn on_device(code: &str) -> String {
    format!("#pragma omp declare target\n{code}\n#pragma omp end declare target")
}
