//! The order in which a header's variables are initialised, and what is known of their values.

use offcc_testkit::Llvm;

use crate::cases::Expected::{Declined, Refused, Used};
use crate::cases::{Cases, padded};
use crate::project::{CUDA, HOST, OPENMP, Project};

#[test]
fn constants_that_depend_on_each_other_have_their_values_after_every_edit() {
    let project = Project::new();
    let constants =
        "inline const double PI = std::acos(-1.0), TWO_PI = 2 * PI, DEGREE = TWO_PI / 360;";
    project.write("a.h", padded(&format!("#include <cmath>\n#include <cstdio>\n{constants}")));
    for (degrees, radians) in [(45, "0.785398"), (90, "1.5708"), (180, "3.14159")] {
        let main = format!("int main() {{ std::printf(\"%g\", DEGREE * {degrees}); }}");
        project.write("a.cu", format!("#include \"a.h\"\n{main}"));
        project.build(&format!("{CUDA} a.cu -o a.o"));
        project.run(project.llvm.tool("clang++"), ["a.o", "-o", "a"]).ok();
        assert_eq!(project.run(project.path("a"), [""; 0]).ok().stdout(), radians);
    }
    assert_eq!(project.stats()["kinds"]["preamble"]["misses"], 2);
}

#[test]
fn initialisers_without_side_effects_keep_their_order() {
    for llvm in Llvm::of_tier() {
        let cases = Cases::with(llvm);
        let openmp = format!("{OPENMP} --offload-host-only");
        for (name, flags, header) in [
            ("const", HOST, "const int a = n, b = a + 1;"),
            (
                "members",
                HOST,
                "struct S { static inline int a = n, c = a; }; static int &b = S::c;",
            ),
            ("thread", HOST, "static thread_local int a = n, b = a;"),
            ("OpenMP", &openmp, "inline int a = n, b = a;"),
        ] {
            let header = format!("extern int n; {header}");
            cases.header(name, flags, &header, "int own = n; int f() { return b; }", Declined);
        }
        let binding = "struct P { int x, y; }; extern int n; static auto [a, b] = P{n, 2};";
        cases.header("binding", HOST, binding, "int f() { return a; }", Refused("its name"));
    }
}

#[test]
fn other_variables_cost_no_preamble() {
    let cases = Cases::with(Llvm::V22);
    let header = "extern int n; const int dynamic = n; const double pi = 3.14, two_pi = 2 * pi;";
    cases.header("unused", HOST, header, "int own = n; double f() { return two_pi; }", Used);
    cases.header("constant", HOST, "inline int count = 1;", "int f() { return count++; }", Used);
}

#[test]
fn a_constant_that_is_defined_after_its_use_comes_too_late() {
    let cases = Cases::with(Llvm::V22);
    for (name, header) in [
        ("member", "struct G { static int f() { static const int s = base(); return s > 0 ? s : 0; }
            static constexpr int base() { return 16; } }; inline int f() { return G::f(); }"),
        ("callee", "constexpr int late(int); constexpr int early(int n) { return n ? late(n) : 0; }
            inline int f() { static const int s = early(1); return s == 1; }
            constexpr int late(int n) { return n; }"),
        ("constructor", "struct A { int n; constexpr A(int); };
            inline int f() { static const int s = A(4).n; return 8 / s; } constexpr A::A(int n) : n(n) {}"),
    ] {
        cases.header(name, HOST, header, "int g() { return f(); }", Declined);
    }
    let in_time = "constexpr int base() { return 16; } inline int f() { static const int s = base(); return s; }";
    cases.header("in time", HOST, in_time, "int g() { return f(); }", Used);
    let (openmp, body) =
        (format!("{OPENMP} -w --offload-host-only"), "constexpr int late() { return 3; }");
    let eager = "constexpr int late(); static int w = late();";
    cases.header("emitted last", &openmp, eager, body, Refused("always need"));
    let header = "constexpr int late(); inline int f() { static int s = late(); return s == 2; }";
    let body = "constexpr int late() { return 3; } int g() { return f(); }";
    cases.header("function", &format!("{HOST} -w"), header, body, Declined);
    let header =
        "extern const int k; const int v = k + 1; inline bool f(unsigned n) { return n < v; }";
    cases.header("variable", HOST, header, "const int k = 3; int g() { return v; }", Declined);
}
