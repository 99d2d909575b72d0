//! The subcommands that read and write device code.

use clap::Command;

use super::arguments::{command, list, operand, option, output, switch};

pub fn inspect() -> Command {
    command("inspect", "List the GPU code in objects, libraries and programs").args([
        operand("FILE", "A file to read, or - for standard input").required(true).num_args(1..),
        switch("kernels", "List each image's kernels, demangled"),
        switch("summary", "Print only the images and sizes of each architecture"),
        switch("json", "Print JSON"),
        list("require", "GPU,...", "Fail unless each file runs on each GPU, such as sm_90"),
    ])
}

pub fn extract() -> Command {
    command("extract", "Write a file's GPU images to a folder, decompressed").args([
        operand("FILE", "The file to read, or - for standard input").required(true),
        output("FOLDER", "Where to write; made if missing (default .)"),
        list("index", "N,...", "Only these images, as 'offcc inspect' numbers them"),
        list("kind", "KIND,...", "Only cuda, hip, openmp or sycl"),
        list("arch", "ARCH,...", "Only these architectures; gfx90a matches gfx90a:xnack+"),
        list("format", "FORMAT,...", "Only cubin, ptx, hsaco, bitcode, ..."),
    ])
}

/// Only offcc's own jobs run this subcommand, so [`offcc`](super::offcc) does not list it.
pub fn embed() -> Command {
    command("embed", "Replace a placeholder in a host object with the device image").args([
        operand("FILE", "The host object").required(true),
        option("placeholder", "FILE", "The bytes that the compiler embedded").required(true),
        option("image", "FILE", "What takes their place").required(true),
        output("FILE", "The object to write").required(true),
    ])
}

pub fn bundler() -> Command {
    let types = "i, ii, cui, hipi, d, s, ll, bc, gch, ast, o or a";
    command("bundler", "Stand in for clang-offload-bundler")
        .override_usage(
            "offcc bundler --type=TYPE --targets=ID,... --input=FILE... --output=FILE
       offcc bundler --unbundle --type=TYPE --targets=ID,... --input=FILE --output=FILE...
       offcc bundler --list --type=TYPE --input=FILE",
        )
        .args([
            option("type", "TYPE", types).required(true),
            list("targets", "ID,...", "KIND-TRIPLE[-TARGETID] of each input, or of each output"),
            option("input", "FILE", "An input; may be repeated"),
            list("inputs", "FILE,...", "All inputs"),
            option("output", "FILE", "An output; may be repeated"),
            list("outputs", "FILE,...", "All outputs"),
            switch("unbundle", "Take the input apart"),
            switch("list", "Print the IDs in the input"),
            option("bundle-align", "N", "Start each payload of a binary bundle at a multiple of N"),
            switch("compress", "Compress a binary or text bundle with zstd"),
            option("compression-level", "N", "The zstd level (default 3)"),
            switch("allow-missing-bundles", "Write an empty output for a target the input lacks"),
            switch("check-input-archive", "Refuse a member whose target IDs conflict"),
            switch("hip-openmp-compatible", "Let HIP and OpenMP entries serve each other"),
            switch("verbose", "Ignored, as is -###").alias("###"),
        ])
}

pub fn packager() -> Command {
    command("packager", "Stand in for clang-offload-packager and llvm-offload-binary")
        .override_usage(
            "offcc packager -o FILE --image=file=FILE,triple=TRIPLE,arch=ARCH,kind=KIND...
       offcc packager FILE [--image=KEY=VALUE,...]... [--archive]",
        )
        .args([
            operand("FILE", "The file to extract images from"),
            output("FILE", "Pack into FILE"),
            option("image", "KEY=VALUE,...", "An image to pack, or those to extract to 'file'"),
            switch("archive", "Extract each selection into an archive"),
            option("llvm-version", "N", "Pack for this release of LLVM (default 22)"),
        ])
}
