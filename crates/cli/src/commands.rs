//! One function for each subcommand, so that running one does not build the others.

use std::ffi::OsString;

use clap::{Arg, ArgAction, Command, ValueHint, value_parser};

/// The whole program, for `offcc --help`, the man pages and the completions.
pub fn offcc() -> Command {
    Command::new("offcc")
        .about("Compile CUDA, HIP and OpenMP offloading to Clang's device code, sooner")
        .help_template(
            "{about}\n\n{usage-heading} {usage}\n\n\
            Subcommands (each has --help):\n{subcommands}{after-help}",
        )
        .override_usage("offcc [COMPILER] ARGS\n       offc++ ARGS\n       offcc SUBCOMMAND ARGS")
        .after_help(include_str!("help.txt").trim_end())
        .disable_help_subcommand(true)
        .subcommands([doctor(), cache(), report(), inspect(), extract()])
        .subcommands([bundler(), packager()])
        // These two parse their own arguments, and have their own help.
        .subcommand(Command::new("hipcc").about("Stand in for hipcc"))
        .subcommand(Command::new("link-wrapper").about("Stand in for clang-linker-wrapper"))
}

pub fn doctor() -> Command {
    command("doctor", "Test the toolchains, and say what is missing")
        .override_usage("offcc doctor [COMPILER] [FLAGS]...")
        .arg(operand(
            "COMPILER",
            "The Clang or nvcc to test (default: the Clang that offcc would use)",
        ))
        .arg(operand("FLAGS", "Flags for each test build, such as --offload-arch").num_args(1..))
        .after_help(
            "Shows which Clang, CUDA and ROCm offcc finds, and builds a small program in each\n\
            language. With OFFCC_REMOTE, it also tests that server. Exits with 1 if an\n\
            installed toolchain fails, or if no language works.",
        )
}

pub fn cache() -> Command {
    let stats = command("stats", "Show hits, time saved and size; --json for scripts");
    let explain = command("explain", "Name the file or flag that makes 'offcc ARGS' miss");
    command("cache", "Show statistics, empty the cache, or explain a miss")
        .subcommand_required(true)
        .disable_help_subcommand(true)
        .subcommand(stats.arg(switch("json", "Print JSON")))
        .subcommand(command("clean", "Remove every stored result, and the statistics"))
        .subcommand(explain.arg(operand("ARGS", "A compile command").required(true).num_args(1..)))
        .after_help(
            "Environment:
  OFFCC_CACHE_DIR   The folder (default: offcc in XDG_CACHE_HOME or ~/.cache)
  OFFCC_CACHE_SIZE  Its limit, such as 500M or 20G (default: 10GiB)
  OFFCC_CACHE=off   Use no cache and no precompiled headers
  OFFCC_PREAMBLE    Which headers to precompile: all (default), system or off
  OFFCC_BACKGROUND  off builds precompiled headers within a compile, not after it
  OFFCC_VERIFY=1    Also run each job uncached, and fail on any difference",
        )
}

pub fn report() -> Command {
    command("report", "Show where the time and memory of a build went")
        .arg(operand("FILE", "The build's trace").required(true))
        .after_help("To record a trace, build with OFFCC_TRACE set to an absolute path.")
}

pub fn inspect() -> Command {
    command("inspect", "List the GPU code in objects, libraries and programs").args([
        operand("FILE", "A file to read, or - for standard input").required(true).num_args(1..),
        switch("kernels", "List each image's kernels, demangled"),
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

/// Only offcc's own jobs run this subcommand, so [`offcc`] does not list it.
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

fn command(name: &'static str, summary: &'static str) -> Command {
    let template = "{usage-heading} {usage}\n\n{about}\n\n{all-args}{after-help}";
    Command::new(name).about(summary).help_template(template)
}

/// Values are `OsString`s, because a file's name need not be UTF-8.
fn operand(name: &'static str, help: &'static str) -> Arg {
    let arg = Arg::new(name).help(help).value_hint(ValueHint::AnyPath);
    arg.value_parser(value_parser!(OsString))
}

fn option(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    operand(name, help).long(name).value_name(value).action(ArgAction::Append)
}

fn list(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    option(name, value, help).value_delimiter(',')
}

fn output(value: &'static str, help: &'static str) -> Arg {
    operand("o", help).short('o').value_name(value).action(ArgAction::Append)
}

fn switch(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).help(help).action(ArgAction::SetTrue)
}
