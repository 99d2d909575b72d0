//! Debug information after a precompiled header.

use offcc_testkit::Llvm;

use crate::cases::Cases;
use crate::cases::Expected::{Refused, Untried, Used};
use crate::project::{GCN, HOST};

#[test]
fn using_declarations_and_static_members_keep_their_order() {
    for llvm in [Llvm::V19, Llvm::V22] {
        let cases = Cases::with(llvm);
        let header = "namespace n { enum A { a }; enum B { b }; int f(B); }
            n::A first; using n::f; namespace m = n; int second; using namespace m;
            struct S { int x; static const int y = 1; int z; };";
        let body = "int size = sizeof(S); __global__ void k(S s) { s.x = s.y; } S s;";
        cases.header("host", &format!("{HOST} -g -MD -MP"), header, body, Used);
        cases.header("device", &format!("{GCN} -g"), header, body, Used);
    }
}

#[test]
fn an_explicit_instantiation_has_its_members_in_order() {
    let header = "template <class T> struct S { T x; static int v; int f() { return 1; } };
        int e(); template <class T> int S<T>::v = e(); inline int n() { return sizeof(S<int>); }";
    let body = "int size = sizeof(S<int>); template struct S<int>;";
    Cases::with(Llvm::V22).header("members", &format!("{HOST} -g"), header, body, Used);
}

#[test]
fn va_list_is_described_when_the_headers_need_it() {
    let cases = Cases::with(Llvm::V22);
    let header = "namespace n { int print(__builtin_va_list); } using n::print;
        int before;
        inline int f(int n, ...) { __builtin_va_list list; return print(list); }
        int after; using namespace n;";
    cases.header("va_list", &format!("{HOST} -g -MD -MP"), header, "int x;", Used);
}

#[test]
fn a_class_that_is_defined_after_a_using_declaration_has_named_it() {
    let cases = Cases::with(Llvm::V22);
    let header =
        |members| format!("namespace n {{ struct S; }} using n::S; struct n::S {{ {members} }};");
    let (trivial, other) = (header("int a, b;"), header("S(); int a, b;"));
    let (object, body) = (format!("{HOST} -g"), "int f(S *p) { S s = *p; return s.b; }");
    cases.header("trivial", &object, &trivial, body, Used);
    // Bitcode shows the declaration's line and size.
    cases.header("bitcode", &format!("{object} -emit-llvm"), &trivial, body, Refused("other code"));
    let fat = format!("{object} -flto -ffat-lto-objects");
    cases.header("embedded bitcode", &fat, &trivial, body, Refused("other code"));
    // This class stays a mere declaration, whose size decides how `s` is split.
    cases.header("other", &object, &other, body, Refused("other code"));
}

#[test]
fn other_kinds_of_debug_information() {
    let cases = Cases::with(Llvm::V22);
    let header = "struct Unused {}; inline __device__ int one(int x) { return x + 1; }";
    let body = "__global__ void k(int *p) { *p = one(*p); }";
    cases.header("lines", &format!("{GCN} -gline-tables-only"), header, body, Used);
    let unused = format!("{HOST} -g -fno-eliminate-unused-debug-types");
    cases.header("unused types", &unused, header, body, Untried);
}
