//! Seeded pairs of a header and a source that uses it, valid and invalid, compiled by offcc from a
//! warm cache and by Clang. `docs/preamble-guards.md` says how to run more of them.

mod program;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::{env, thread};

use fastrand::Rng;
use offcc_testkit::{Finished, Llvm, Tier};

use crate::project::{Built, OFFCC, Project};
use program::Program;

const REPEATS: usize = 100;
/// Each mode, and whether it is a single pass, whose diagnostics must match Clang's exactly.
const MODES: [(&str, bool); 12] = [
    ("-x cuda --offload-arch=sm_80 --cuda-device-only -S", true),
    ("-x cuda --offload-arch=sm_80 --cuda-device-only -fgpu-rdc -S -emit-llvm", true),
    ("-x cuda --offload-arch=sm_80 --cuda-host-only -c", true),
    ("-x cuda --offload-arch=sm_80 --cuda-host-only -fopenmp -S -emit-llvm", true),
    ("-x hip --offload-arch=gfx90a --cuda-device-only -S", true),
    ("-x hip --offload-arch=gfx90a --cuda-device-only --no-gpu-bundle-output -fgpu-rdc -c", true),
    ("-x hip --offload-arch=gfx90a --cuda-host-only -c", true),
    ("-x hip --offload-arch=gfx90a --cuda-host-only -fgpu-rdc -c -emit-llvm", true),
    ("-x cuda --offload-arch=sm_80 --cuda-feature=+ptx80 -c", false),
    ("-x hip --offload-arch=gfx90a -fgpu-rdc --offload-new-driver -c", false),
    ("-x c++ -D_OPENMP_TARGET -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu -c", false),
    ("-x c++ -D_OPENMP_TARGET -fopenmp --offload-arch=gfx90a -c", false),
];

#[derive(Default)]
struct Outcome {
    counts: BTreeMap<String, u64>,
    differences: Vec<String>,
}

impl Outcome {
    fn count(&mut self, name: &str, amount: u64) {
        *self.counts.entry(name.into()).or_default() += amount;
    }
}

#[test]
fn generated_programs_compile_as_with_clang() {
    let seeds = seeds();
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let run_share = |first: usize| {
        let mut outcome = Outcome::default();
        seeds.clone().skip(first).step_by(threads).for_each(|seed| run(seed, &mut outcome));
        outcome
    };
    let mut total = Outcome::default();
    thread::scope(|scope| {
        let shares =
            Vec::from_iter((0..threads).map(|first| scope.spawn(move || run_share(first))));
        for outcome in shares.into_iter().map(|share| share.join().unwrap()) {
            outcome.counts.into_iter().for_each(|(name, count)| total.count(&name, count));
            total.differences.extend(outcome.differences);
        }
    });
    println!("{:#?}", total.counts);
    assert!(total.differences.is_empty(), "{}", total.differences.join("\n"));
    if seeds.count() >= 10 {
        // The comparison says little unless enough programs used a preamble.
        assert!(total.counts["from a preamble"] * 4 >= total.counts["programs"]);
        assert!(total.counts["rejected by Clang"] > 0);
    }
}

/// What a source has before its `#include`, and after it.
const LEADING_LINES: [(&str, &str); 7] = [
    ("", ""),
    ("", ""),
    ("#define LEVEL (2 + 1)\n#undef NDEBUG\n", "int level = LEVEL;\n"),
    ("#ifndef LEVEL\n#define LEVEL 4\n#endif\n", "int level = LEVEL;\n"),
    ("#ifdef __CUDA_ARCH__\n#define SIDE 1\n#else\n#define SIDE 2\n#endif\n", "int side = SIDE;\n"),
    ("#if __HIP__\n#include <stddef.h>\n#elif !defined _OPENMP\n#include <float.h>\n#endif\n", ""),
    ("#if __cplusplus < 201103L\n#error too old\n#else\n", "#endif\n"),
];

/// Each seed is one header. `OFFCC_TEST_SEEDS=100..200` picks others.
fn seeds() -> Range<u64> {
    let Ok(text) = env::var("OFFCC_TEST_SEEDS") else { return 0..12 };
    let number = |text: &str| text.parse().expect("OFFCC_TEST_SEEDS is a range, such as 100..200");
    let (start, end) = text.split_once("..").unwrap_or((&text, ""));
    number(start)..number(end)
}

/// The quick tier keeps every header, because each has another mode.
fn sources_per_header() -> usize {
    Tier::unless_set("OFFCC_TEST_SEEDS").pick(4, 16)
}

fn run(seed: u64, outcome: &mut Outcome) {
    let mut rng = Rng::with_seed(seed);
    let (mode, is_one_pass) = MODES[seed as usize % MODES.len()];
    // Clang 19 cannot drive the `fatbinary` that the tests have.
    let is_older = rng.u8(..3) == 0 && (is_one_pass || !mode.contains("cuda"));
    let project = Project::with(if is_older { Llvm::V19 } else { Llvm::V22 });
    let flags = format!("{mode} {}", flags(&mut rng, mode));
    let (program, header) = Program::with_header(&mut rng);
    project.write("inc/h.h", format!("#pragma once\n{header}/*{}*/\n", " ".repeat(100_000)));
    project.write("outer.h", "#pragma once\n#include <h.h>\nconstexpr int outer = 1;\n");
    let offcc = env::var_os("OFFCC_TEST_BINARY").unwrap_or(OFFCC.into());
    let compile = |line: &str| Finished::of(project.start(&offcc).args(project.words(line)));

    let (before, after) = LEADING_LINES[Rng::with_seed(seed).usize(..LEADING_LINES.len())];
    project.write("a.cu", format!("{before}#include <h.h>\n{after}"));
    project.take(compile(&format!("{flags} a.cu")));
    let mut uses = 0;
    for number in 0..sources_per_header() {
        let include = if rng.u8(..4) == 0 { "\"outer.h\"" } else { "<h.h>" };
        let source = format!("{before}#include {include}\n{after}{}\n", program.source(&mut rng));
        // A source that has declined a preamble would skip it next time, so each has its own name.
        let line = format!("{flags} a{number}.cu");
        project.write(format!("a{number}.cu"), &source);
        let (ours, mut theirs) = (project.take(compile(&line)), project.take(project.clang(&line)));
        // Clang orders a few lists by address, so it need not agree with itself.
        // A missing folder with a name of another length moves what it allocates.
        let again = (0..REPEATS).map(|run| {
            project.take(project.clang(&format!("{line} -Imissing{}", "/xx".repeat(run * 12))))
        });
        if ours.output != theirs.output
            && let Some(equal) = again.into_iter().find(|it| it.output == ours.output)
        {
            outcome.count("equal only to a later run of Clang", 1);
            theirs = equal;
        }
        let stats = project.stats();
        let uses_now = stats["kinds"]["preamble"]["hits"].as_u64().unwrap_or(0);
        outcome.count("programs", 1);
        outcome.count("from a preamble", (uses_now > uses).into());
        outcome.count("rejected by Clang", (!theirs.succeeded).into());
        uses = uses_now;
        if let Some(difference) = compare(ours, theirs, is_one_pass) {
            let header = header.rsplit_once("#define HD H D\n").map_or("", |(_, own)| own);
            let llvm = project.llvm;
            let report =
                format!("seed {seed}, {llvm:?}, {line}: {difference}\n{header}--\n{source}");
            eprintln!("{report}");
            if let Some(folder) = env::var_os("OFFCC_TEST_KEEP") {
                let copy = Path::new(&folder).join(seed.to_string());
                project.write("command", project.words(&line).join(" "));
                project.run("cp", [Path::new("-r"), &project.folder, &copy]).ok();
            }
            outcome.differences.push(format!("seed {seed}: {difference}"));
            return;
        }
        // If the header was refused, its other sources would not test preambles.
        if number == 1 && uses == 0 && stats["kinds"]["preamble"]["uncached"].as_u64() > Some(0) {
            let mut reasons = stats["uncached_reasons"].as_object().unwrap().keys();
            return outcome.count(reasons.next().unwrap(), 1);
        }
    }
}

fn flags(rng: &mut Rng, mode: &str) -> String {
    let mut pick = |choices: &[&'static str]| *rng.choice(choices).unwrap();
    // Clang 19's OpenMP output for GPUs varies from run to run unless it is optimised.
    let can_be_plain = !mode.contains("-fopenmp --offload-arch");
    // Clang writes no depfile for a device-only HIP compile.
    let has_depfile = !mode.contains("gfx90a --cuda-device-only");
    let level = pick(if can_be_plain { &["-O0", "-O1", "-O2"] } else { &["-O1"] });
    // Clang's unoptimised cubin with debug information records a random temporary name.
    let can_debug = level != "-O0" || !mode.contains("+ptx");
    let debug = pick(&["", "", "-gline-tables-only", "-g", "-g", "-g -fstandalone-debug"]);
    let flags = [
        level,
        pick(&["-Iinc", "-Iinc", "-isystem inc"]),
        pick(&["", "", "", "", "", "", "", "-std=c++20"]),
        pick(&["", "-w", "-Wall -Wextra -Wno-unused-function -Wno-unused-variable", "-Wall"]),
        pick(&["", "", "-fcolor-diagnostics", "-Wconversion -Wshadow"]),
        if can_debug { debug } else { "" },
        pick(&["", "", if has_depfile { "-MD" } else { "" }]),
        // Clang's defaults would warn of these in most headers.
        "-Wno-unknown-pragmas -Wno-attributes -Wno-vla-cxx-extension -Wno-undefined-inline",
    ];
    flags.join(" ")
}

/// offcc prints once what several passes print, and stops them all at the first error.
fn compare(mut ours: Built, mut theirs: Built, is_one_pass: bool) -> Option<String> {
    // A crash prints addresses.
    let is_exact = is_one_pass && !theirs.diagnostics.contains("PLEASE submit a bug report");
    for built in [&mut ours, &mut theirs].into_iter().filter(|_| !is_exact) {
        let headings = built.diagnostics.lines().filter(|line| line.contains("warning: "));
        let headings = BTreeSet::from_iter(headings.filter(|_| built.succeeded));
        built.diagnostics = Vec::from_iter(headings).join("\n");
    }
    ours.difference(&theirs)
}
