//! The work that is pruned from a precompiled header, and the sources that need it after all.

use offcc_shortcuts::pch;
use offcc_testkit::Llvm;

use crate::cases::Expected::{Declined, Used};
use crate::cases::{Cases, padded};
use crate::project::{HOST, OPENMP, PTX, Project};

#[test]
fn a_pruned_header_loads_only_the_functions_that_may_matter() {
    for llvm in Llvm::ALL {
        let project = Project::with(llvm);
        project.write(
            "a.h",
            "#define D __attribute__((device))
            inline D void idle() {} namespace n { inline D void nested() {} }
            D void emitted() {} extern \"C\" { inline D void in_c() {} }
            template <class T> D auto instance(T) {} inline D void user() { instance(1); }",
        );
        project.write("a.cu", "");
        let compile = |flags: &str| {
            let line = format!("-cc1 -triple nvptx64 -fcuda-is-device -x cuda {flags}");
            project.run(llvm.tool("clang"), line.split(' ')).ok().stdout()
        };
        let loaded = || {
            let text = compile("-include-pch a.pch -dump-deserialized-decls -emit-llvm-only a.cu");
            let names = ["idle", "nested", "emitted", "in_c", "instance", "user"].into_iter();
            Vec::from_iter(names.filter(|name| text.lines().any(|line| line.ends_with(name))))
        };
        compile("-emit-pch a.h -o a.pch");
        assert_eq!(loaded().len(), 6);
        let mut bytes = project.read("a.pch");
        let mut lists = pch::Lists::read(&bytes).unwrap();
        pch::drop_needless_checks(&bytes, &mut lists).unwrap();
        lists.write(&mut bytes).unwrap();
        project.write("a.pch", bytes);
        assert_eq!(loaded(), ["emitted", "in_c", "instance"]);
    }
}

#[test]
fn an_inline_function_that_is_called_by_its_symbol_alone() {
    for llvm in Llvm::of_tier() {
        let (cases, rdc) = (Cases::with(llvm), format!("{PTX} -fgpu-rdc"));
        let header = "extern \"C\" inline __device__ double _Complex
            __muldc3(double a, double b, double c, double d) { return {a * c, b * d}; }";
        let body = "__device__ double _Complex square(double _Complex a) { return a * a; }";
        cases.header("helper", &rdc, header, body, Used);
        let header = "inline __attribute__((host)) __device__ int hidden() { return 1; }";
        let body = |side| {
            format!("{side} int alias() asm(\"_Z6hiddenv\"); {side} int f() {{ return alias(); }}")
        };
        cases.header("device", &rdc, header, &body("__device__"), Declined);
        cases.header("host", HOST, header, &body(""), Declined);
        let body = "extern int alias asm(\"hidden\"); int f() { return alias; }";
        cases.header("variable", HOST, "inline int hidden = 1;", body, Declined);
    }
}

#[test]
fn instances_are_dropped_by_the_headers_that_need_and_define_them() {
    for llvm in Llvm::ALL {
        let project = Project::with(llvm);
        let template = |name| format!("template <int N> int {name}() {{ return N; }}");
        project.write("sys/idle.h", template("idle"));
        let uses = "inline int in_system() { return idle<1>() + idle<2>() + other<3>(); }";
        project.write("sys/uses.h", format!("#include <idle.h>\n{}\n{uses}", template("other")));
        project.write("a.h", "#include <uses.h>\ninline int own() { return idle<4>(); }");
        project.write("a.cpp", "int all() { return in_system() + own(); }");
        let compile = |flags: &str| {
            let line = format!("-cc1 -isystem sys -x c++ {flags}");
            project.run(llvm.tool("clang"), line.split(' ')).ok().stdout()
        };
        compile("-emit-pch a.h -o a.pch");
        let mut bytes = project.read("a.pch");
        let mut lists = pch::Lists::read(&bytes).unwrap();
        let is_idle = |_: &[u8], template: &[u8]| template.ends_with(b"/idle.h");
        pch::drop_instantiations(&bytes, &mut lists, is_idle).unwrap();
        lists.write(&mut bytes).unwrap();
        project.write("a.pch", bytes);
        let code = compile("-include-pch a.pch -emit-llvm -o - a.cpp");
        let undefined = Vec::from_iter(code.lines().filter(|line| line.starts_with("declare ")));
        let [one, two] = undefined[..] else { panic!("{undefined:?}") };
        assert!(one.contains("4idleILi1E") && two.contains("4idleILi2E"), "{undefined:?}");
    }
}

#[test]
#[ignore = "long tier"]
fn a_source_that_calls_a_special_function() {
    let cases = Cases::with(Llvm::V22);
    let (includes, body) =
        ("#include <cmath>", "float f(float x) { return std::cyl_bessel_jf(1, x); }");
    cases.source("plain", &format!("{OPENMP} --offload-host-only"), includes, body, Declined);
    let unoptimised = format!("{OPENMP} --offload-host-only -Xclang -disable-llvm-passes");
    cases.source("without a checkpoint", &unoptimised, includes, body, Declined);
    let (wide, body) = (format!("{HOST} -mlong-double-128"), body.replace("jf", "jl"));
    cases.source("wide", &wide, includes, &body, Declined);
}

#[test]
fn a_device_that_needs_an_instance_for_strings() {
    for llvm in Llvm::of_tier() {
        let project = Project::with(llvm);
        let forced = |end| format!("#pragma clang force_cuda_host_device {end}\n");
        let digits = [&forced("begin"), "#include <bits/charconv.h>\n", &forced("end")].concat();
        let first = "#include <cstdlib>\n#include <type_traits>";
        project.write("a.h", padded(&format!("{first}\n{digits}#include <string>")));
        let template = "void std::__detail::__to_chars_10_impl(char *, unsigned, unsigned long)";
        let call = "__device__ void f(char *a) { std::__detail::__to_chars_10_impl(a, 3, 123ul); }";
        let elsewhere = format!("extern template {template};\n{call}");
        let uses = ["", "int a;", &elsewhere, call].map(|body| {
            project.write("a.cu", format!("#include \"a.h\"\n{body}\n"));
            project.check(&format!("{PTX} -fgpu-rdc a.cu")).hits("preamble")
        });
        assert_eq!(uses, [0, 1, 0, 0]);
    }
}
