fn main() {
    let mut build = cc::Build::new();
    build.cuda(true).cudart("static").flag("-arch=sm_80").file("callee.cu");
    build.link_lib_modifier("+whole-archive").compile("whole");
    println!("cargo::rerun-if-changed=../gpu");
}
