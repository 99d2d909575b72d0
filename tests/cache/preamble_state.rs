//! What a precompiled header does not save of the compiler's state.

use offcc_testkit::Llvm;

use crate::cases::Expected::{Declined, Refused, Untried, Used};
use crate::cases::{Cases, padded};
use crate::project::{CUDA, GCN, HIP, HOST, PTX};

const OTHER_CODE: &str = "give other code";

#[test]
#[ignore = "long tier"]
fn device_variables_that_host_code_in_a_header_uses() {
    let cases = Cases::with(Llvm::V22);
    let read = "__global__ void k(int *p) { *p = x; } void *host() { return address(); }";
    let header = |declaration| format!("{declaration}; inline void *address() {{ return &x; }}");
    let (local, inline) =
        (header("static __device__ int x = 1"), header("inline __device__ int x"));
    cases.header("static", PTX, &local, read, Refused(OTHER_CODE));
    cases.header("static on the host", HOST, &local, read, Declined);
    cases.header("inline", GCN, &inline, "", Refused(OTHER_CODE));
    cases.header("inline on the host", HOST, &inline, read, Declined);
    let rdc = format!("{HOST} -fgpu-rdc");
    // With relocatable code the host registers it under another name.
    cases.header("exported", &rdc, &local, read, Declined);
    cases.header("extern on the host", &rdc, &header("extern __device__ int x"), read, Used);
    let template = "template <class T> __device__ T v; inline void *address() { return &v<int>; }";
    cases.header("template", GCN, template, "", Refused(OTHER_CODE));
    cases.header("template on the host", HOST, template, "void *p = address();", Declined);
    let late =
        "static __device__ int x = 1; template <class T = int> void *address() { return &x; }";
    cases.header("used by a template", CUDA, late, read, Used);
    let later = "namespace { extern __device__ int x; } inline void *address() { return &x; }";
    let body = format!("namespace {{ __device__ int x = 1; }} {read}");
    cases.header("defined later", PTX, later, &body, Used);
}

#[test]
fn definitions_keep_their_order() {
    for llvm in Llvm::ALL {
        let cases = Cases::with(llvm);
        let weak = |name| format!("__attribute__((weak)) __device__ void {name}() {{}}");
        let [z, y, x, w] = ["z", "y", "x", "w"].map(weak);
        let header = format!("extern \"C\" {{ {z} {y} }} namespace n {{ {x} }} {w}");
        cases.header("in blocks", GCN, &header, "__global__ void k() { y(); }", Used);
        // Sorting by file would put the includer's last function first.
        cases.write("inner.h", format!("#pragma once\n{z}"));
        let around = format!("{x}\n#include \"inner.h\"\n{y}");
        cases.header("around an include", GCN, &around, "", Used);
    }
}

#[test]
#[ignore = "long tier"]
fn pragmas_left_open() {
    let cases = Cases::with(Llvm::V22);
    let open = Refused("leave a pragma open");
    let pop = "#pragma pop_macro(\"N\")\n__device__ int n = N;";
    let push = |pragma| format!("#define N 1\n{pragma}\n#undef N\n#define N 2");
    cases.header("macro", PTX, &push("#pragma push_macro(\"N\")"), pop, open);
    let indirect = "#define P(x) _Pragma(#x)\n#define PUSH(x) P(push_macro(#x))\nPUSH(N)";
    cases.header("macro by macro", PTX, &push(indirect), pop, Refused("compute"));
    let closed = format!("{}\n{pop}", push("#pragma push_macro(\"N\")"));
    cases.header("closed", PTX, &closed, "__device__ int m = N;", Used);
    let silence = "#pragma GCC diagnostic push\n#pragma GCC diagnostic ignored \"-Wreturn-type\"";
    cases.header("diagnostic", HOST, silence, "#pragma GCC diagnostic pop\nint f() {}", Declined);
    let by_macro =
        format!("#define END _Pragma(\"clang diagnostic pop\")\n#define DONE END\n{silence}");
    cases.header("diagnostic by macro", HOST, &by_macro, "DONE int f() {}", Declined);
    cases.header("never popped", HOST, silence, "int f() {}", Used);
    let body = "struct S { char a; double b; } s = {1, 2}; float f(float x) { return x * x + x; }";
    let hidden = "#pragma GCC visibility push(hidden)";
    cases.header("visibility", HOST, hidden, &format!("{body}\n#pragma GCC visibility pop"), open);
    cases.header(
        "section",
        HOST,
        "#pragma clang section bss=\"b\"",
        "int z;",
        Refused("clang section"),
    );
    cases.header("pack", &format!("{HOST} -w"), "#pragma pack(1)", body, open);
    let packed = "#pragma pack(push, 1)\nstruct P { char a; int b; };\n#pragma pack(pop)";
    cases.header("packed", HOST, packed, &format!("{body} P p;"), Used);
    let contract = "#pragma clang fp reassociate(on)";
    cases.header(
        "arithmetic",
        GCN,
        contract,
        "__device__ float f(float x) { return x + 1 + 2; }",
        Used,
    );
    let widen = "#pragma clang fp eval_method(double)";
    cases.header("evaluation", HOST, widen, "float f(float x) { return x * x + x; }", open);
    let deprecated = "#define OLD 1\n#pragma clang deprecated(OLD)";
    cases.header("deprecated macro", HOST, deprecated, "int n = OLD;", Refused("other warnings"));
    let restricted = "#define OLD 1\n_Pragma(\"clang restrict_expansion(OLD)\")";
    cases.header("restricted macro", HOST, restricted, "int n = OLD;", Refused("other warnings"));
    let weak = "#pragma weak w = c\nextern \"C\" int c() { return 1; }";
    cases.header("weak", HOST, weak, "", Refused("#pragma weak"));
    let no_comments = "#pragma GCC diagnostic ignored \"-Wcomment\"";
    cases.write("comment.h", padded(no_comments));
    cases.source("comment", HOST, "/* /* */\n#include \"comment.h\"", "", Refused("comments"));
    let builtin = "#pragma pop_macro(\"__GCC_DESTRUCTIVE_SIZE\")";
    cases.header("pushed by Clang", HOST, "", builtin, Declined);
}

#[test]
fn names_and_counters() {
    let cases = Cases::with(Llvm::V22);
    let depends = Refused("depend on the file that includes them");
    cases.header("base file", PTX, "__device__ char name[] = __BASE_FILE__;", "", depends);
    cases.header("level", PTX, "__device__ int level = __INCLUDE_LEVEL__;", "", depends);
    cases.header("date", PTX, "__device__ char date[] = __DATE__;", "", Refused("__DATE__"));
    let count = "__device__ int b = __COUNTER__ + a;";
    cases.header("counter", PTX, "constexpr int a = __COUNTER__ + __COUNTER__;", count, Used);
    let kernel = "template <class T> __global__ void k(T) {}";
    let unnamed =
        format!("{kernel} static struct {{ int a; }} first; static void f(decltype(first)) {{}}");
    let launch = "static struct { int b; } second; void g() { k<<<1, 1>>>(second); }";
    cases.header("unnamed types", HOST, &unnamed, launch, Declined);
    // Only code generation reaches this function, through the table of virtual ones.
    let local = "template <class T> int g(T) { return 1; } struct S { virtual int f() {
        struct { int a; } x; struct { int b; } y; return g(y) + g(x); } };";
    cases.header("local types", HOST, local, "S s;", Declined);
    let lambdas = format!(
        "{kernel} static auto one = [] {{}}; inline void f() {{ k<<<1, 1>>>([] __device__ {{}}); }}"
    );
    let launch =
        "auto two = [] {}; void g() { f(); k<<<1, 1>>>(two); k<<<1, 1>>>([] __device__ {}); }";
    cases.header("lambdas", GCN, &lambdas, launch, Declined);
    let hidden = |name, value| format!("namespace {{ auto {name} = [] {{ return {value}; }}; }}");
    let body = format!("{} int g() {{ return b(); }}", hidden("b", 2));
    cases.header("anonymous namespace", HOST, &hidden("a", 1), &body, Declined);
    let local = |type_| format!("{{ struct L {{ {type_} n; }}; n += size(L()); }}");
    let header = format!(
        "template <class T> [[gnu::noinline]] __device__ int size(T) {{ return sizeof(T); }}
        static __device__ int f(int n) {{ {} {} return n; }}",
        local("int"),
        local("long")
    );
    cases.header(
        "local classes",
        GCN,
        &header,
        "__global__ void k(int *p) { *p = f(*p); }",
        Declined,
    );
    let launch = "void g() { f(); k<<<1, 1>>>([] __device__ {}); }";
    cases.header("lambdas in functions", HIP, &lambdas, launch, Used);
    let classes =
        "struct A { __device__ virtual int f() { return 1; } __device__ virtual int g(); };
        template <class T> struct B : A { __device__ int f() override { return sizeof(T); } };
        inline __device__ A *make() { static B<char> b; return &b; }";
    let body = "__device__ int A::g() { return 2; } __global__ void k(A **p) { *p = make(); }";
    cases.header("vtables", GCN, classes, body, Used);
    let starts =
        "int f(int); inline int a = f(1); template <int N> int t = f(N); static int b = t<2>;";
    cases.header("initialisers", HOST, starts, "int c = t<3> + a;", Used);
    let implicit = format!("{GCN} -foffload-implicit-host-device-templates");
    let template =
        "template <class T> T id(T x) { return x; } inline __device__ int f() { return id(1); }";
    cases.header(
        "implicit sides",
        &implicit,
        template,
        "__global__ void k(int *p) { *p = f(); }",
        Untried,
    );
}

#[test]
fn tables_that_the_source_adds_to() {
    let cases = Cases::with(Llvm::V22);
    let in_section = "__attribute__((section(\"s\")))";
    let (first, second) =
        (format!("{in_section} inline int a = 1;"), format!("{in_section} int b;"));
    cases.header("section", HOST, &first, &second, Refused("SectionAttr"));
    let versions =
        "__attribute__((target_clones(\"avx2\", \"default\"))) inline int f() { return 1; }";
    cases.header("versions", HOST, versions, "int a = f();", Refused("TargetClonesAttr"));
    let defaulted = "struct A { __attribute__((host)) A(); __device__ A(); };
        struct B { A a; __device__ B() = default; };";
    cases.header("defaulted", HOST, defaulted, "", Refused("for one side alone"));
    let deduced = "struct A {}; [[deprecated]] int old(A); int f(A, int);
        template <class T> auto f(T t, long) -> decltype(old(t)); inline int g() { return f(A(), 1); }";
    cases.header("deduced", HOST, deduced, "int k() { return f(A(), 1L); }", Declined);
    cases.header("considered", HOST, deduced, "int k() { return f(A(), 2); }", Used);
    cases.header("unevaluated", HOST, deduced, "decltype(f(A(), 1L)) k;", Declined);
    let pending =
        "template <class T> int h(T t) { return f(t, 1L); } inline int i() { return h(A()); }";
    let (warns, silent) = (format!("{deduced} {pending}"), deduced.replace("[[deprecated]]", ""));
    cases.header("pending", HOST, &warns, "", Refused("other warnings"));
    cases.header(
        "pending and silent",
        HOST,
        &format!("{silent} {pending}"),
        "int k = f(A(), 1L);",
        Used,
    );
    let (once, keyword) = (format!("{HOST} -Wc++20-compat"), "int f(int concept);");
    cases.header("once", &once, keyword, keyword, Declined);
    let limit = "#pragma clang max_tokens_here 30";
    cases.header("tokens", &format!("{HOST} -Wmax-tokens"), "", limit, Declined);
    // Clang remembers that the constraint failed, and so `a` is 0.
    let concept = "template <class T> concept Has = requires(T t) { has(t); };
        struct A {}; static_assert(!Has<A>);";
    let body = "int has(A); int a = Has<A>;";
    cases.header("concept", &format!("{HOST} -std=c++20"), concept, body, Untried);
    cases.write("sys/concept.h", padded(concept));
    let flags = format!("{HOST} -std=c++20 -isystem sys");
    cases.source("system concept", &flags, "#include <concept.h>", body, Refused("C++20"));
}
