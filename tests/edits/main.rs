//! Makes random edits to a small project, and after each compares offcc's warm build with a clean
//! build by Clang: device code, host code, diagnostics, exit status and dependencies.
//!
//! `OFFCC_TEST_SEED`, `OFFCC_TEST_STEPS` and `OFFCC_TEST_DEBUG` (1 for `-g`, 0 for none) choose
//! another run than the tier's own.

mod build;
mod command;
mod tree;

use std::collections::{BTreeSet, HashMap};
use std::env;

use fastrand::Rng;
use offcc_testkit::{Llvm, Sandbox, Tier};

use build::Build;
use command::{Compile, Language};
use tree::{Tree, UNITS};

/// A run is a series of stretches of steps, each with one language and one Clang.
const STRETCHES: [(Language, Llvm); 6] = [
    (Language::Cuda, Llvm::V22),
    (Language::Hip, Llvm::V19),
    (Language::OpenMp, Llvm::V22),
    (Language::Cuda, Llvm::V19),
    (Language::Hip, Llvm::V22),
    (Language::OpenMp, Llvm::V19),
];
/// The toolkits' headers make a step ten times slower, so only an occasional short stretch uses
/// them.
const REAL_RUNTIME_EVERY: usize = 7;

fn setting(name: &str) -> Option<u64> {
    env::var(name).ok().map(|text| text.parse().expect(name))
}

#[test]
fn warm_builds_equal_clean_builds() {
    let seed = setting("OFFCC_TEST_SEED").unwrap_or(0);
    let (stretch_steps, real_runtime_steps) =
        Tier::unless_set("OFFCC_TEST_STEPS").pick((4, 0), (12, 4));
    let one_round = STRETCHES.len() as u64 * stretch_steps + real_runtime_steps;
    let steps = setting("OFFCC_TEST_STEPS").unwrap_or(one_round);
    let sandbox = Sandbox::default();
    let mut run = Run::new(&sandbox, seed);
    for (number, &(language, llvm)) in STRETCHES.iter().cycle().enumerate() {
        let debug = setting("OFFCC_TEST_DEBUG").map_or_else(|| run.rng.u8(..3) == 0, |g| g == 1);
        let compile = Compile::new(&mut run.rng, language, llvm, debug);
        if number % REAL_RUNTIME_EVERY == 3 * (seed % 2) as usize {
            run.stretch(
                compile.clone().with_real_runtime(),
                real_runtime_steps.min(steps - run.steps),
            );
        }
        run.stretch(compile, stretch_steps.min(steps - run.steps));
        if run.steps == steps {
            break;
        }
    }
    println!("seed {seed}: {steps} steps, {} of them refused by Clang", run.refused);
    println!("{}", sandbox.run(build::OFFCC, ["cache", "stats"]).ok().stdout());
    let stats = sandbox.run(build::OFFCC, ["cache", "stats", "--json"]).ok().output.stdout;
    let stats: serde_json::Value = serde_json::from_slice(&stats).unwrap();
    for kind in ["device pass", "device back end", "preamble"] {
        let hits = stats["kinds"][kind]["hits"].as_u64();
        assert!(hits > Some(0), "no {kind} was reused, so none was tested");
    }
    assert!(run.refused < steps / 4, "too many steps end in an error");
}

struct Run<'a> {
    sandbox: &'a Sandbox,
    tree: Tree<'a>,
    seed: u64,
    rng: Rng,
    /// Clang's result for each state of the tree and command that it has built.
    clean_builds: HashMap<(BTreeSet<String>, String), Build>,
    history: Vec<String>,
    steps: u64,
    refused: u64,
}

impl<'a> Run<'a> {
    fn new(sandbox: &'a Sandbox, seed: u64) -> Self {
        Self {
            sandbox,
            tree: Tree::new(sandbox),
            seed,
            rng: Rng::with_seed(seed),
            clean_builds: HashMap::new(),
            history: Vec::new(),
            steps: 0,
            refused: 0,
        }
    }

    fn stretch(&mut self, mut compile: Compile, steps: u64) {
        for _ in 0..steps {
            let edit = self.edit(&mut compile);
            self.steps += 1;
            self.history.push(format!("{}: {edit}; build {}", self.steps, compile.source()));
            self.compare(&compile);
        }
    }

    fn edit(&mut self, compile: &mut Compile) -> String {
        let (tree, rng, source) = (&mut self.tree, &mut self.rng, compile.source());
        if let Some(repair) = tree.repair() {
            return repair;
        }
        match rng.u8(..100) {
            0..16 => tree.edit_host_code(rng, &source),
            16..38 => tree.edit_source(rng, &source),
            38..52 => tree.edit_header(rng),
            52..57 => tree.break_header(rng),
            57..63 => tree.add_or_remove_header(rng),
            63..68 => tree.change_date(rng, &source),
            68..73 => tree.replace_by_copy(rng, &source),
            73..82 => compile.change_flag(rng),
            82..88 => compile.change_architectures(rng),
            _ => {
                compile.unit = rng.choice(UNITS).unwrap();
                "turn to another file".into()
            }
        }
    }

    fn compare(&mut self, compile: &Compile) {
        let key = (self.tree.state(&compile.source(), compile.debug), format!("{compile:?}"));
        let clean = self.clean_builds.entry(key);
        let clean = clean.or_insert_with(|| Build::by_clang(self.sandbox, compile));
        self.refused += u64::from(clean.status != Some(0));
        let warm = Build::by_offcc(self.sandbox, compile);
        if let Some(difference) = warm.difference(clean)
            && !is_another_of_clangs_results(self.sandbox, compile, &warm, clean)
        {
            let kept = format!("{}/edits-{}", env!("CARGO_TARGET_TMPDIR"), self.seed);
            self.sandbox.write("offcc.out", warm.output.unwrap_or_default());
            self.sandbox.write("clang.out", clean.output.clone().unwrap_or_default());
            self.sandbox.run("cp", ["-rT", ".", &kept]).ok();
            let latest = &self.history[self.history.len().saturating_sub(12)..];
            let (latest, args) = (latest.join("\n"), compile.args().join(" "));
            panic!("{:?}, kept in {kept}:\n{latest}\n\n{args}\n\n{difference}", compile.llvm);
        }
    }
}

/// Clang 19 orders the variables of unoptimised OpenMP code for NVPTX differently from run to run.
fn is_another_of_clangs_results(
    sandbox: &Sandbox,
    compile: &Compile,
    warm: &Build,
    clean: &Build,
) -> bool {
    let mut varies = false;
    for attempt in 0..200 {
        let again = Build::by_clang(sandbox, compile);
        if warm.difference(&again).is_none() {
            println!("Clang's own result varies with: {}", compile.args().join(" "));
            return true;
        }
        varies |= again.output != clean.output;
        if attempt > 8 && !varies {
            break;
        }
    }
    false
}
