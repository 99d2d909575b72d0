//! Which archive members are linked, however the archive is named.

use std::collections::BTreeSet;

use offcc_testkit::{Llvm, program};

use crate::project::{CALLER, HELPER, NEW_DRIVER, OLD_DRIVER, Project};

const HIP: &str = "-fgpu-rdc --offload-arch=gfx90a";

/// A host function `start_NAME` that launches a kernel `NAME`.
fn launcher(name: &str) -> String {
    format!(
        "extern \"C\" __global__ void {name}() {{}} void start_{name}() {{ {name}<<<1, 1>>>(); }}"
    )
}

/// `main.o` has no device code and uses `used.o`, which needs `helper.o` on the device only.
/// `broken.o` needs what nothing defines, and `alien.o` is for another GPU.
fn library(extension: &str, flags: &str, other_arch: &str) -> Project {
    let project = Project::new(Llvm::V22);
    project.compile(
        "main.cpp",
        "",
        "void start(); int plain(); int main() { start(); return plain(); }",
    );
    project.compile("plain.cpp", "", "int plain() { return 0; }");
    let used = CALLER.replace("int main() {}", "void start() { kernel<<<1, 1>>>(0); }");
    let broken =
        "__device__ int missing(); extern \"C\" __global__ void broken(int *p) { *p = missing(); }";
    for (name, source) in [("used", used.as_str()), ("helper", HELPER), ("broken", broken)] {
        project.compile(&format!("{name}.{extension}"), flags, source);
    }
    let flags = format!("{flags} --no-offload-arch=all --offload-arch={other_arch}");
    project.compile(&format!("alien.{extension}"), &flags, &launcher("alien"));
    project.ar("rc libgpu.a helper.o broken.o plain.o alien.o used.o");
    project
}

#[track_caller]
fn assert_links_what_is_used(project: &Project, inputs: &str) {
    project.offcc(&format!("main.o {inputs} -lcudart")).ok();
    project.assert_defines("a.out", &["_Z6kernelPi", "table"], &["broken", "alien"]);
    assert_eq!(project.registered_kernels("a.out"), BTreeSet::from(["_Z6kernelPi".into()]));
}

#[test]
fn only_what_the_program_uses_is_linked_in_every_driver() {
    for driver in [OLD_DRIVER, NEW_DRIVER] {
        let project = library("cu", &format!("{driver} --offload-arch=sm_80"), "sm_90");
        assert_links_what_is_used(&project, "libgpu.a");
    }
    assert_links_what_is_used(
        &library("hip", &format!("{HIP} {NEW_DRIVER}"), "gfx908"),
        "libgpu.a",
    );
}

#[test]
fn archives_are_found_however_they_are_named() {
    let project = library("hip", HIP, "gfx908");
    project.write("thin/inner.rsp", "-L. \"-lgpu\"\r\n");
    project.write("outer.rsp", "@thin/inner.rsp");
    project.write("libscript.so", "/* A linker script. */ GROUP ( libgpu.a )");
    project.ar("rcT thin/libthin.a helper.o broken.o plain.o alien.o used.o");
    // A shared library beside an archive wins, unless the link says otherwise.
    project.write("both/libgpu.a", project.read("libgpu.a"));
    project.clang("-shared plain.o -o both/libgpu.so").ok();
    for inputs in [
        "libgpu.a",
        "-L . -l:libgpu.a",
        "@outer.rsp",
        "-Wl,@outer.rsp",
        "-Wl,libgpu.a",
        "-Lthin -lthin",
        "-L. -lscript",
        "-Lboth -Wl,-Bstatic -lgpu -Wl,-Bdynamic",
        "-fuse-ld=lld -Wl,--start-lib helper.o broken.o plain.o alien.o used.o -Wl,--end-lib",
    ] {
        assert_links_what_is_used(&project, inputs);
    }
    let whole = "main.o -Wl,--whole-archive libgpu.a -Wl,--no-whole-archive";
    project.offcc(whole).fails_with("; 'libgpu.a(alien.o)' has it");
}

#[test]
fn members_are_chosen_as_the_host_linker_chooses_them() {
    let project = Project::new(Llvm::V22);
    project.compile("main.cpp", "", "void start(); int main() { start(); }");
    // Both are members called `k.o` that define `start`.
    for name in ["first", "second"] {
        let source = format!("{} void start() {{ start_{name}(); }}", launcher(name));
        project.compile(&format!("{name}/k.hip"), &format!("{HIP} {NEW_DRIVER}"), &source);
        project.ar(&format!("rc lib{name}.a {name}/k.o"));
    }
    project.compile(
        "wrapper.cpp",
        "",
        "void start_second(); extern \"C\" void __wrap__Z5startv() { start_second(); }",
    );
    project.compile(
        "back.cpp",
        "",
        "void start_first(); void start() __attribute__((weak)); void start() { start_first(); }",
    );
    project.ar("qc libtwins.a second/k.o first/k.o");
    project.ar("rc libback.a back.o");
    project.offcc("-shared -Wl,--undefined=_Z5startv libfirst.a -o libshared.so").ok();
    project.assert_defines("libshared.so", &["first"], &[]);
    for (inputs, kernel, other) in [
        ("libfirst.a main.o libsecond.a -fuse-ld=bfd", "second", "first"),
        ("libfirst.a main.o libsecond.a -fuse-ld=lld", "first", "second"),
        ("main.o libtwins.a", "second", "first"),
        ("main.o wrapper.o libtwins.a libfirst.a -Wl,--wrap=_Z5startv", "second", "first"),
        ("-Wl,-( libfirst.a main.o -Wl,-) libback.a", "first", "second"),
    ] {
        project.offcc(inputs).ok();
        project.assert_defines("a.out", &[kernel], &[other]);
        assert_eq!(project.registered_kernels("a.out"), BTreeSet::from([kernel.into()]));
    }
    project.offcc("main.o libshared.so libsecond.a").ok();
    assert_eq!(project.images("a.out"), []);
}

#[test]
fn a_damaged_member_matters_only_if_it_is_used() {
    let project = library("hip", &format!("{HIP} {NEW_DRIVER}"), "gfx908");
    let mut object = project.read("alien.o");
    let header = object.windows(4).position(|bytes| bytes == b"\x10\xff\x10\xad").unwrap();
    object[header + 8..header + 16].fill(0x7f);
    project.write("alien.o", object);
    project.ar("r libgpu.a alien.o");
    assert_links_what_is_used(&project, "libgpu.a");
    let message = "cannot read the device code in 'libgpu.a(alien.o)'";
    project.offcc("main.o -Wl,-u,_Z11start_alienv libgpu.a").fails_with(message);
}

#[test]
fn a_long_chain_of_members_is_followed_backwards() {
    const LENGTH: usize = 1000;
    let project = Project::new(Llvm::V22);
    project.compile("gpu.hip", HIP, &launcher("last"));
    project.compile("main.cpp", "", "void f1000(); int main() { f1000(); }");
    project.compile("end.cpp", "", "void start_last(); void f0000() { start_last(); }");
    project.compile("link.cpp", "", "void fBBBB(); void fAAAA() { fBBBB(); }");
    let template = project.read("link.o");
    let mut members = String::from("gpu.o end.o");
    for number in 1..=LENGTH {
        let mut object = template.clone();
        for (hole, value) in [(b"AAAA", number), (b"BBBB", number - 1)] {
            while let Some(at) = object.windows(4).position(|bytes| bytes == hole) {
                object[at..at + 4].copy_from_slice(format!("{value:04}").as_bytes());
            }
        }
        project.write(format!("{number}.o"), object);
        members += &format!(" {number}.o");
    }
    project.ar(&format!("rc libchain.a {members}"));
    project.offcc("main.o libchain.a").ok();
    project.assert_defines("a.out", &["last"], &[]);
}

#[test]
fn objects_merged_by_a_plain_ld_are_linked() {
    let project = Project::new(Llvm::V22);
    for (extension, arch) in [("hip", "gfx90a"), ("cu", "sm_80")] {
        for driver in [OLD_DRIVER, NEW_DRIVER] {
            let flags = format!("{driver} --offload-arch={arch}");
            project.compile(&format!("main.{extension}"), &flags, CALLER);
            project.compile(&format!("helper.{extension}"), &flags, HELPER);
            project.run(program("ld"), ["-r", "main.o", "helper.o", "-o", "both.o"]).ok();
            project.offcc("both.o -lcudart").ok();
            project.assert_defines("a.out", &["_Z6kernelPi", "table"], &[]);
        }
    }
}

#[test]
fn libraries_are_found_wherever_the_linker_would_look() {
    let project = Project::new(Llvm::V22);
    project.compile("k.hip", HIP, &format!("{} int main() {{}}", launcher("kernel")));
    std::fs::create_dir_all(project.path("root/usr/lib")).unwrap();
    project.ar("rc root/usr/lib/libk.a k.o");
    project.write("k.ld", "INPUT(root/usr/lib/libk.a)");
    for (variable, line) in [
        ("LIBRARY_PATH=/nowhere:root/usr/lib", "-lk"),
        ("LIBRARY_PATH=", "--library-directory=root/usr/lib -lk"),
        ("LIBRARY_PATH=", "--sysroot=root -nostdlib -shared -Wl,-u,main -lk"),
        ("LIBRARY_PATH=", "-fuse-ld=lld -T k.ld"),
    ] {
        project.offcc_under(&["env", variable], line).ok();
        project.assert_defines("a.out", &["kernel"], &[]);
    }
}
