//! What CUDA and HIP programs tell their runtime, as a recording one sees it.

use offcc_testkit::{Llvm, cuda_13};

use crate::project::{CALLER, HELPER, NEW_DRIVER, OLD_DRIVER, Project};

const SYMBOLS: &str = "
    __device__ int plain = 1;
    __constant__ int constants[3];
    texture<float, 2, 1> picture;
    surface<void, 3> canvas;
    __global__ void kernel(int *p) { *p = plain + constants[1]; }";
const MANAGED: &str = "__managed__ int shared = 5; int main() { return shared - 5; }";

/// What `SYMBOLS` must register.
fn expected(runtime: &str) -> Vec<String> {
    let calls = [
        "kernel _Z6kernelPi _Z6kernelPi -1",
        "variable plain extern=0 size=4 constant=0 global=0",
        "variable constants extern=0 size=12 constant=1 global=0",
        "texture picture 2 1 0",
        "surface canvas 3 0",
    ];
    calls.map(|call| format!("{runtime} {call}")).into()
}

fn without(lines: &[String], words: &[&str]) -> Vec<String> {
    lines.iter().filter(|line| !words.iter().any(|word| line.contains(word))).cloned().collect()
}

#[test]
fn hip_registers_what_clang_does() {
    for project in Llvm::ALL.map(Project::new) {
        for (driver, link) in
            [(OLD_DRIVER, "--hip-link"), (NEW_DRIVER, "--offload-link -lamdhip64")]
        {
            let flags = format!("{driver} --offload-arch=gfx90a");
            project.compile("a.hip", &flags, &format!("{SYMBOLS} int main() {{}}"));
            project.assert_links_like_clang(&format!("{flags} {link} a.o"));
            let ours = project.output_of("ours");
            assert_eq!(ours, project.output_of("theirs"));
            assert_eq!(without(&ours, &["binary", "unregister"]), expected("hip"));
        }
    }
}

#[test]
fn cuda_registers_what_clang_does_and_textures_and_surfaces() {
    for project in Llvm::ALL.map(Project::new) {
        let flags = format!("{NEW_DRIVER} --offload-arch=sm_80");
        project.compile("a.cu", &flags, &format!("{SYMBOLS} int main() {{}}"));
        project.assert_links_like_clang(&format!("{flags} --offload-link a.o -lcudart"));
        let ours = project.output_of("ours");
        assert_eq!(without(&ours, &["texture", "surface"]), project.output_of("theirs"));
        assert_eq!(without(&ours, &["binary", "cuda end", "unregister"]), expected("cuda"));
    }
}

/// Clang 19's own link of the new driver leaves the pointer null.
#[test]
fn managed_variables_get_their_pointer() {
    for project in Llvm::ALL.map(Project::new) {
        for driver in [OLD_DRIVER, NEW_DRIVER] {
            project.compile("a.hip", &format!("{driver} --offload-arch=gfx90a"), MANAGED);
            project.offcc("a.o").ok();
            assert_eq!(
                project.output_of("a.out")[1],
                "hip managed shared size=4 value=5 aligned=1"
            );
        }
    }
}

#[test]
fn a_managed_variable_that_only_device_code_uses_is_registered() {
    let project = Project::new(Llvm::V22);
    for driver in [OLD_DRIVER, NEW_DRIVER] {
        let flags = format!("{driver} --offload-arch=gfx90a");
        project.compile("main.hip", &flags, CALLER);
        let helper = "__managed__ int shared = 5; __device__ int helper(int) { return shared; }";
        project.compile("helper.hip", &flags, helper);
        project.ar("rc libhelper.a helper.o");
        project.offcc("main.o libhelper.a").ok();
        assert!(project.output_of("a.out").iter().any(|line| line.contains("managed shared")));
    }
}

#[test]
fn releases_and_drivers_mix_in_one_binary() {
    for (extension, flags, end) in
        [("hip", "--offload-arch=gfx90a", 0), ("cu", "--offload-arch=sm_80", 1)]
    {
        let mut project = Project::new(Llvm::V19);
        let mut names = Vec::new();
        for (llvm, driver) in
            Llvm::ALL.into_iter().flat_map(|it| [(it, OLD_DRIVER), (it, NEW_DRIVER)])
        {
            let name = format!("k{}", names.len());
            let source = format!(
                "__device__ int helper(int); extern \"C\" __global__ void {name}(int *p) {{ *p = helper(1); }}"
            );
            project.llvm = llvm;
            project.compile(
                &format!("{name}.{extension}"),
                &format!("{driver} {flags} -mcode-object-version=5"),
                &source,
            );
            names.push(name);
        }
        let main = format!("{HELPER} int main() {{}}");
        project.compile(
            &format!("main.{extension}"),
            &format!("{OLD_DRIVER} {flags} -mcode-object-version=5"),
            &main,
        );
        project.offcc("k0.o k1.o k2.o k3.o main.o -lcudart").ok();
        project.assert_defines("a.out", &["k0", "k1", "k2", "k3"], &[]);
        assert!(project.registered_kernels("a.out").into_iter().eq(names));
        let output = project.output_of("a.out");
        let count = |word| output.iter().filter(|line| line.contains(word)).count();
        assert_eq!([count(" binary "), count("cuda end"), count("unregister")], [1, end, 1]);
    }
}

#[test]
fn cuda_of_the_old_driver_registers_what_nvccs_link_does() {
    let project = Project::new(Llvm::V19);
    let flags = format!("{OLD_DRIVER} --offload-arch=sm_80");
    project.compile("main.cu", &flags, CALLER);
    project.compile("helper.cu", &flags, HELPER);
    project.ar("rc libhelper.a helper.o");
    project.offcc("main.o libhelper.a -lcudart -o ours").ok();
    project.assert_defines("ours", &["_Z6kernelPi", "_Z6helperi"], &[]);

    let libraries = format!("-L{}", cuda_13().join("lib").display());
    let device_link =
        ["-arch=sm_80", "-dlink", "main.o", "libhelper.a", &libraries, "-o", "linked.o"];
    project.run(cuda_13().join("bin/nvcc"), device_link).ok();
    // The device code is linked now, so offcc must leave it alone.
    project.offcc("main.o linked.o libhelper.a -lcudart -o theirs").ok();
    assert_eq!(project.architectures("theirs"), ["sm_80"]);
    assert_eq!(project.output_of("ours")[1..], project.output_of("theirs")[1..]);
}

#[test]
fn nvccs_objects_get_the_device_runtime_that_they_need() {
    let project = Project::new(Llvm::V22);
    let source =
        "__global__ void child() {} __global__ void parent() { child<<<1, 1>>>(); } int main() {}";
    project.write("a.cu", source);
    project.run(cuda_13().join("bin/nvcc"), ["-arch=sm_89", "-dc", "a.cu"]).ok();
    let libraries = cuda_13().join("lib").display().to_string();
    project.offcc(&format!("a.o -L{libraries} -lcudadevrt -lcudart_static")).ok();
    assert_eq!(project.architectures("a.out"), ["sm_89"]);
    project.assert_defines("a.out", &["_Z6parentv", "__cudaCDP2LaunchDeviceV2"], &[]);
    assert_eq!(project.output_of("a.out"), [""; 0]);
}

#[test]
fn programs_link_with_the_real_runtimes() {
    let project = Project::new(Llvm::V22);
    let source = format!("{SYMBOLS} int main() {{}}");
    project.compile("a.cu", &format!("{NEW_DRIVER} --offload-arch=sm_80"), &source);
    let libraries = cuda_13().join("lib").display().to_string();
    project.offcc(&format!("a.o -L{libraries} -lcudadevrt -lcudart_static -o cuda")).ok();
    assert_eq!(project.architectures("cuda"), ["sm_80"]);
    assert_eq!(project.output_of("cuda"), [""; 0]);

    std::fs::remove_file(project.path("sdk/libamdhip64.a")).unwrap();
    project.compile("b.hip", &format!("{NEW_DRIVER} --offload-arch=gfx90a"), &source);
    project.offcc("b.o -o hip").ok();
    assert_eq!(project.output_of("hip"), [""; 0]);
}
