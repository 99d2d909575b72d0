fn main() {
    let mut build = cc::Build::new();
    build.cpp(true).warnings_into_errors(true);
    build
        .clone()
        .flags(["-fopenmp", "-fopenmp-targets=x86_64-pc-linux-gnu", "-Xarch_device", "-DON_DEVICE"])
        .file("../openmp/region.cpp")
        .compile("region");
    build
        .flags(["-xhip", "--offload-arch=gfx90a", "-nogpuinc", "-nogpulib"])
        .file("../gpu/whole.cu")
        .link_lib_modifier("+whole-archive")
        .compile("whole");

    // The folders, because `cc` reads no depfiles.
    println!("cargo::rerun-if-changed=../openmp");
    println!("cargo::rerun-if-changed=../gpu");
    println!("cargo::rustc-link-search=/usr/lib/llvm-22/lib");
    for library in ["omp", "omptarget", "amdhip64"] {
        println!("cargo::rustc-link-lib={library}");
    }
}
