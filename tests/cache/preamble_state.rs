//! What a precompiled header does not save of the compiler's state.

use offcc_testkit::Llvm;

use crate::project::{CUDA, GCN, HIP, HOST, PTX};
use crate::trap::Fate::{Declined, Error, Refused, Untried, Used};
use crate::trap::{Traps, padded};

const OTHER_CODE: &str = "give other code";

#[test]
fn device_variables_that_host_code_in_a_header_uses() {
    let traps = Traps::with(Llvm::V22);
    let read = "__global__ void k(int *p) { *p = x; } void *host() { return address(); }";
    let header = |declaration| format!("{declaration}; inline void *address() {{ return &x; }}");
    let (local, inline) =
        (header("static __device__ int x = 1"), header("inline __device__ int x"));
    traps.header("static", PTX, &local, read, Refused(OTHER_CODE));
    traps.header("static on the host", HOST, &local, read, Used);
    traps.header("inline", GCN, &inline, "", Refused(OTHER_CODE));
    traps.header("inline on the host", HOST, &inline, read, Declined);
    let rdc = format!("{HOST} -fgpu-rdc");
    traps.header("extern on the host", &rdc, &header("extern __device__ int x"), read, Declined);
    let template = "template <class T> __device__ T v; inline void *address() { return &v<int>; }";
    traps.header("template", GCN, template, "", Refused(OTHER_CODE));
    traps.header("template on the host", HOST, template, "void *p = address();", Used);
    let late =
        "static __device__ int x = 1; template <class T = int> void *address() { return &x; }";
    traps.header("used by a template", CUDA, late, read, Used);
    let later = "namespace { extern __device__ int x; } inline void *address() { return &x; }";
    let body = format!("namespace {{ __device__ int x = 1; }} {read}");
    traps.header("defined later", PTX, later, &body, Used);
}

#[test]
fn errors_that_wait_for_a_function_to_be_used() {
    let traps = Traps::with(Llvm::V22);
    let kernel = "__global__ void k(int *p) { *p = both(*p); }";
    let both = |before, body| {
        format!("{before} inline __attribute__((host)) __device__ int both(int n) {{ {body} }}")
    };
    traps.header("throw", PTX, &both("", "if (n) throw n; return 0;"), kernel, Error);
    let calls_host = both("inline int host() { return 1; }", "return host();");
    traps.header("host call", &format!("{GCN} -fgpu-rdc"), &calls_host, kernel, Error);
    traps.header("unused host call", PTX, &calls_host, "__global__ void k() {}", Used);
    traps.header("host variable", PTX, &both("static int v;", "return v;"), kernel, Error);
    let calls_device = both("inline __device__ int device() { return 1; }", "return device();");
    traps.header("device call", HOST, &calls_device, "int f() { return both(1); }", Error);
    let spelled_out =
        both("inline __attribute__((noinline, device)) int d() { return 1; }", "return d();");
    traps.header("device attribute", HOST, &spelled_out, "int f() { return both(1); }", Error);
    let by_macro =
        both("#define device __device__\n; inline device int d() { return 1; }", "return d();");
    traps.header("device macro", HOST, &by_macro, "int f() { return both(1); }", Error);
    let method = both("struct S { __device__ int operator()(); };", "return S()();");
    traps.header("device operator", HOST, &method, "int f() { return both(1); }", Error);
    let elsewhere = both("__device__ int elsewhere();", "return n;");
    let body = "__global__ void k(int *p) { *p = elsewhere(); }";
    traps.header("external function", &format!("{PTX} -fgpu-rdc"), &elsewhere, body, Used);
}

#[test]
fn an_emitted_function_in_a_header_still_leads_to_the_sources_errors() {
    for llvm in Llvm::ALL {
        let traps = Traps::with(llvm);
        let both = "inline __attribute__((host)) __device__ int both(int n)";
        let header = format!("{both}; __global__ void k(int *p) {{ *p = both(*p); }}");
        let body = format!("{both} {{ int varying[n]; return sizeof varying; }}");
        traps.header("array", &format!("{PTX} -w"), &header, &body, Error);
        let header = format!(
            "{both}; template <class T> __device__ auto f(T x) {{ return both(x); }}
            inline __device__ int use() {{ return f(1); }}"
        );
        let body = format!("{body} template __device__ auto f<int>(int);");
        traps.header("instance", &format!("{PTX} -w"), &header, &body, Error);
    }
}

#[test]
fn a_variable_called_device_marks_no_function() {
    let traps = Traps::with(Llvm::V22);
    let header = "int count(); inline int pick(int device) { return device % count(); }";
    traps.write("a.h", padded(header));
    let uses = ["", "int f() { return pick(3); }"].map(|body| {
        traps.write("a.cu", format!("#include \"a.h\"\n{body}"));
        traps.check(&format!("{HOST} a.cu")).hits("preamble")
    });
    assert_eq!(uses, [0, 1]);
}

#[test]
fn definitions_keep_their_order() {
    for llvm in Llvm::ALL {
        let traps = Traps::with(llvm);
        let weak = |name| format!("__attribute__((weak)) __device__ void {name}() {{}}");
        let [z, y, x, w] = ["z", "y", "x", "w"].map(weak);
        let header = format!("extern \"C\" {{ {z} {y} }} namespace n {{ {x} }} {w}");
        traps.header("in blocks", GCN, &header, "__global__ void k() { y(); }", Used);
        // Sorting by file would put the includer's last function first.
        traps.write("inner.h", format!("#pragma once\n{z}"));
        let around = format!("{x}\n#include \"inner.h\"\n{y}");
        traps.header("around an include", GCN, &around, "", Used);
    }
}

#[test]
fn pragmas_left_open() {
    let traps = Traps::with(Llvm::V22);
    let open = Refused("leave a pragma open");
    let pop = "#pragma pop_macro(\"N\")\n__device__ int n = N;";
    let push = |pragma| format!("#define N 1\n{pragma}\n#undef N\n#define N 2");
    traps.header("macro", PTX, &push("#pragma push_macro(\"N\")"), pop, open);
    let indirect = "#define P(x) _Pragma(#x)\n#define PUSH(x) P(push_macro(#x))\nPUSH(N)";
    traps.header("macro by macro", PTX, &push(indirect), pop, Declined);
    let closed = format!("{}\n{pop}", push("#pragma push_macro(\"N\")"));
    traps.header("closed", PTX, &closed, "__device__ int m = N;", Used);
    let silence = "#pragma GCC diagnostic push\n#pragma GCC diagnostic ignored \"-Wreturn-type\"";
    traps.header("diagnostic", HOST, silence, "#pragma GCC diagnostic pop\nint f() {}", Declined);
    let body = "struct S { char a; double b; } s = {1, 2}; float f(float x) { return x * x + x; }";
    let hidden = "#pragma GCC visibility push(hidden)";
    traps.header("visibility", HOST, hidden, body, Refused(OTHER_CODE));
    traps.header("section", HOST, "#pragma clang section bss=\"b\"", "int z;", Refused(OTHER_CODE));
    traps.header("pack", &format!("{HOST} -w"), "#pragma pack(1)", body, Used);
    let contract = "#pragma clang fp reassociate(on)";
    traps.header(
        "arithmetic",
        GCN,
        contract,
        "__device__ float f(float x) { return x + 1 + 2; }",
        Used,
    );
    let widen = "#pragma clang fp eval_method(double)";
    traps.header("evaluation", HOST, widen, "float f(float x) { return x * x + x; }", open);
    let deprecated = "#define OLD 1\n#pragma clang deprecated(OLD)";
    traps.header("deprecated macro", HOST, deprecated, "int n = OLD;", Refused("depend on"));
}

#[test]
fn names_and_counters() {
    let traps = Traps::with(Llvm::V22);
    let depends = Refused("depend on the file that includes them");
    traps.header("base file", PTX, "__device__ char name[] = __BASE_FILE__;", "", depends);
    traps.header("level", PTX, "__device__ int level = __INCLUDE_LEVEL__;", "", depends);
    traps.header("date", PTX, "__device__ char date[] = __DATE__;", "", Refused("__DATE__"));
    let count = "__device__ int b = __COUNTER__ + a;";
    traps.header("counter", PTX, "constexpr int a = __COUNTER__ + __COUNTER__;", count, Used);
    let kernel = "template <class T> __global__ void k(T) {}";
    let unnamed =
        format!("{kernel} static struct {{ int a; }} first; static void f(decltype(first)) {{}}");
    let launch = "static struct { int b; } second; void g() { k<<<1, 1>>>(second); }";
    traps.header("unnamed types", HOST, &unnamed, launch, Declined);
    let lambdas = format!(
        "{kernel} static auto one = [] {{}}; inline void f() {{ k<<<1, 1>>>([] __device__ {{}}); }}"
    );
    let launch =
        "auto two = [] {}; void g() { f(); k<<<1, 1>>>(two); k<<<1, 1>>>([] __device__ {}); }";
    traps.header("lambdas", GCN, &lambdas, launch, Declined);
    let launch = "void g() { f(); k<<<1, 1>>>([] __device__ {}); }";
    traps.header("lambdas in functions", HIP, &lambdas, launch, Used);
    let classes =
        "struct A { __device__ virtual int f() { return 1; } __device__ virtual int g(); };
        template <class T> struct B : A { __device__ int f() override { return sizeof(T); } };
        inline __device__ A *make() { static B<char> b; return &b; }";
    let body = "__device__ int A::g() { return 2; } __global__ void k(A **p) { *p = make(); }";
    traps.header("vtables", GCN, classes, body, Used);
    let starts =
        "int f(int); inline int a = f(1); template <int N> int t = f(N); static int b = t<2>;";
    traps.header("initialisers", HOST, starts, "int c = t<3> + a;", Used);
    let implicit = format!("{GCN} -foffload-implicit-host-device-templates");
    let template =
        "template <class T> T id(T x) { return x; } inline __device__ int f() { return id(1); }";
    traps.header(
        "implicit sides",
        &implicit,
        template,
        "__global__ void k(int *p) { *p = f(); }",
        Untried,
    );
}

#[test]
fn debug_information() {
    let traps = Traps::with(Llvm::V22);
    let header =
        "namespace n { int f(); } using n::f; inline __device__ int one(int x) { return x + 1; }";
    let body = "__global__ void k(int *p) { *p = one(*p); }";
    traps.header("full", &format!("{GCN} -g"), header, body, Untried);
    traps.header("lines", &format!("{GCN} -gline-tables-only"), header, body, Used);
}
