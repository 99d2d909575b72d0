//! Errors and warnings that wait inside a header's function until code for the wrong side uses it.

use offcc_testkit::Llvm;

use crate::cases::Cases;
use crate::cases::Expected::{Declined, Error, RefusedAndError, Used};
use crate::project::{GCN, HOST, PTX};

const KERNEL: &str = "__global__ void k(int *p) { *p = both(*p); }";
const HOST_CODE: &str = "int f() { return both(1); }";
const TO_HOST: &str = "reference to __host__";
const TO_DEVICE: &str = "reference to __device__";

/// A header whose function `both` has `body`, after the declarations in `before`.
fn both(before: &str, body: &str) -> String {
    format!("{before}\ninline __attribute__((host)) __device__ int both(int n) {{ {body} }}")
}

#[test]
fn what_a_device_cannot_do() {
    let cases = Cases::with(Llvm::V22);
    for (name, body, message) in [
        ("throw", "if (n) throw n; return 0;", "cannot use 'throw'"),
        ("try", "try { return n; } catch (...) { return 0; }", "cannot use 'try'"),
        ("array", "int a[n]; return sizeof a;", "variable-length array"),
        ("folded array", "const double m = 2; int a[(int)m] = {}; return *a;", "variable-length"),
        ("assembly", "if (false) asm(\"\" : \"+a\"(n)); return n;", "invalid output constraint"),
    ] {
        cases.header(name, &format!("{PTX} -w"), &both("", body), KERNEL, Error(message));
    }
    let arguments = both("", "__builtin_va_list a; return 0 ? __builtin_va_arg(a, int) : n;");
    cases.header("arguments", PTX, &arguments, KERNEL, Declined);
    let thread = both("thread_local int a;", "return 0 ? a : n;");
    cases.header("thread", PTX, &thread, KERNEL, Error(TO_HOST));
    let throws = both("", "if (n) throw n; return 0;");
    cases.header("unused", PTX, &throws, "__global__ void k() {}", Used);
    cases.header("on the host", HOST, &throws, HOST_CODE, Used);
}

#[test]
fn uses_of_the_host_that_leave_no_symbol() {
    for llvm in Llvm::of_tier() {
        let cases = Cases::with(llvm);
        for (name, before, body) in [
            ("call", "inline int host() { return 1; }", "return host();"),
            ("dead branch", "void log(int);", "if (false) log(n); return n;"),
            ("variable", "static int v;", "return false ? v : n;"),
            ("constructor", "struct S { S(); }; typedef S A[2];", "if (0) { A a; } return n;"),
            ("destructor", "struct S { ~S(); };", "if (0) { S s; } return n;"),
        ] {
            cases.header(name, GCN, &both(before, body), KERNEL, Error(TO_HOST));
        }
        let header = both("void log(int);", "log(n); return n;");
        let dead = "__global__ void k() { if (false) both(1); }";
        cases.header("dead in the source", PTX, &header, dead, Error(TO_HOST));
        let outer = format!("{header} inline __device__ int outer() {{ return 0 && both(1); }}");
        let body = "__global__ void k() { outer(); }";
        cases.header("dead on the way", PTX, &outer, body, Error(TO_HOST));
        let folded = "int host(); constexpr int both(int n) { return n ? n : host(); }";
        let body = "__global__ void k(int *p) { const int n = both(1); *p = n; }";
        cases.header("constant", PTX, folded, body, Error(TO_HOST));
    }
}

#[test]
fn a_poisoned_function_can_still_be_evaluated() {
    for llvm in Llvm::of_tier() {
        let cases = Cases::with(llvm);
        let header = "int host(); constexpr int both(int n) { return n ? n : host(); }";
        cases.header("constant", PTX, header, "__device__ int array[both(2)];", Used);
        let members = "struct T { int n; ~T(); }; struct B { T t; constexpr B() : t{1} {} };
            struct C : B { constexpr C() {} }; inline void f() { C c; }";
        cases.header("host code", PTX, members, "void g() { C c; }", Used);
        let body = "__global__ void k(void *p) { if (0) new C; }
            __device__ void *operator new(unsigned long);";
        cases.header("device code", PTX, members, body, Error(TO_HOST));
        // This constructor counts as empty, which puts the variable on the device too.
        let union =
            "int host(); union U { int a; __attribute__((host, device)) U() : a(host()) {} };";
        cases.header("union", GCN, union, "extern const U u; const U u;", Declined);
    }
}

#[test]
fn a_constructor_is_poisoned_only_for_its_own_bases_and_members() {
    let cases = Cases::with(Llvm::V22);
    let header = |class: &str| {
        format!(
            "#define HD __attribute__((host, device))
            struct T {{ HD T() {{}} ~T(); }}; inline void f() {{ T t; }}
            struct V : virtual T {{ HD V(); HD ~V(); }}; struct U {{ HD ~U() {{}} }};
            struct S {class} HD S(int) {{}} }};"
        )
    };
    let body = "__device__ void *operator new(unsigned long); __global__ void k() { new S(1); }";
    cases.header("others", PTX, &header(": U { U u; T *t; union { int a; };"), body, Used);
    cases.header("member", PTX, &header("{ T t[2];"), body, Error(TO_HOST));
    cases.header("base", PTX, &header(": T {"), body, Error(TO_HOST));
    let trivial = "struct T { ~T(); }; struct S { T t; }; inline void f() { S s; }";
    cases.header("trivial", PTX, trivial, &body.replace("S(1)", "S"), Error(TO_HOST));
    let renamed = "template <class> struct B; using Text = B<char>;
        template <class> struct [[clang::preferred_name(Text)]] B { constexpr B() {} ~B(); };
        struct S { Text t; constexpr S(int) {} };";
    cases.header("preferred name", PTX, renamed, body, Error(TO_HOST));
    cases.header("virtual base", PTX, &header(": V {"), body, Error(TO_HOST));
}

#[test]
fn uses_of_a_device_by_the_host() {
    let cases = Cases::with(Llvm::V22);
    for (name, before, body) in [
        ("call", "inline __device__ int device() { return 1; }", "return device();"),
        ("method", "struct S { __device__ int operator()(); };", "return S()();"),
        (
            "operator",
            "struct V {}; inline __device__ int operator+(V, V) { return 1; }",
            "return V() + V();",
        ),
        ("constructor", "struct S { __device__ S() {} };", "if (0) S(); return n;"),
    ] {
        cases.header(name, HOST, &both(before, body), HOST_CODE, Error(TO_DEVICE));
    }
    let unseen = [
        (
            "aggregate",
            "struct T { int n; __device__ ~T() {} }; struct G { T t; }; inline HD G f() { return {{1}}; }",
        ),
        (
            "parameter",
            "struct [[clang::trivial_abi]] T { __device__ ~T() {} }; inline HD int f(T) { return 1; }",
        ),
        (
            "placement",
            "struct A {}; struct T { HD T(); }; HD void *operator new(unsigned long, A);
            __device__ void operator delete(void *, A); inline HD T *f() { return new (A{}) T; }",
        ),
        // Names and messages that look like parts of `-ast-dump-all` must not confuse its parser.
        ("name", "__device__ int implicit(); inline HD int f() { return 0 && implicit(); }"),
        (
            "message",
            "[[nodiscard(\"of:\\n  - a\")]] __device__ int d(); inline HD int f() { return d(); }",
        ),
    ];
    for (name, header) in unseen {
        let header = format!("#define HD __attribute__((host, device))\n{header}");
        cases.header(name, HOST, &header, "void *k() { return (void *)f; }", Error(TO_DEVICE));
    }
    let shared = both("", "__attribute__((shared)) int a; return a;");
    cases.header("shared", HOST, &shared, HOST_CODE, Error("__shared__"));
    let elsewhere = both("__device__ int elsewhere();", "return n;");
    let body = "__global__ void k(int *p) { *p = elsewhere(); }";
    cases.header("external function", &format!("{PTX} -fgpu-rdc"), &elsewhere, body, Used);
}

#[test]
fn a_lambda_that_captures_the_hosts_memory() {
    let cases = Cases::with(Llvm::V22);
    let run = "template <class F> __global__ void run(F f) { f(); }";
    let header = format!("{run} inline auto make(int &n) {{ return [&] __device__ {{ n++; }}; }}");
    let body = "void f(int n) { run<<<1, 1>>>(make(n)); }";
    cases.header("variable", GCN, &header, body, Error("by reference"));
    let header = format!(
        "{run} struct S {{ int n; auto make() {{ return [this] __device__ {{ n++; }}; }} }};"
    );
    cases.header("this", GCN, &header, "void f(S s) { run<<<1, 1>>>(s.make()); }", Declined);
}

#[test]
fn an_emitted_function_in_a_header_still_leads_to_the_sources_errors() {
    for llvm in Llvm::of_tier() {
        let (cases, flags) = (Cases::with(llvm), format!("{PTX} -w"));
        let both = "inline __attribute__((host)) __device__ int both(int n)";
        let body = format!("{both} {{ int varying[n]; return sizeof varying; }}");
        let array = Error("variable-length array");
        cases.header("array", &flags, &format!("{both}; {KERNEL}"), &body, array);
        let header = format!(
            "{both}; template <class T> __device__ auto f(T x) {{ return both(x); }}
            inline __device__ int use() {{ return f(1); }}"
        );
        let body = format!("{body} template __device__ auto f<int>(int);");
        cases.header("instance", &flags, &header, &body, array);
    }
}

#[test]
#[ignore = "long tier"]
fn what_an_openmp_device_cannot_do() {
    let cases = Cases::with(Llvm::V22);
    let flags = "-x c++ -fopenmp --offload-arch=sm_80 -w -O2 -c";
    let header = "inline int wide(int n) { int a[n]; return sizeof a; }
        inline int outer(int n) { return false ? wide(n) : n; } inline int fine(int n) { return n; }";
    let body = |name| format!("void f(int &n) {{\n#pragma omp target map(n)\nn = {name}(n); }}");
    cases.header("type", flags, header, &body("outer"), Error("variable length arrays"));
    let header = format!("{header} inline int narrow(long double x) {{ return x * x; }}");
    let (header, one_error) = (&header, format!("{flags} -Wfatal-errors"));
    cases.header("signature", &one_error, header, &body("false && narrow"), Error("long double"));
    let cpuid = "#include <cpuid.h>\ninline int id(int n) { return 0 && __get_cpuid_max(n, 0); }";
    cases.header("x86", &one_error, cpuid, &body("id"), Error("constraint"));
    cases.header("unused", flags, header, &body("fine"), Used);
    let header = "inline unsigned __int128 big(int n) { return n; }";
    cases.header("unsigned", flags, header, &body("big"), Used);
    let header = |clause| {
        format!(
            "#include <omp.h>\ninline int own(int n) {{ int m = n;\n#pragma omp allocate(m) {clause}\nreturn m; }}"
        )
    };
    let dead_call = body("false && own");
    cases.header(
        "no allocator",
        flags,
        &header(""),
        &dead_call,
        RefusedAndError("'allocator' clause"),
    );
    cases.header("allocator", flags, &header("allocator(omp_thread_mem_alloc)"), &dead_call, Used);
}
