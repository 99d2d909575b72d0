//! Makes headers, and sources that use them, from the pieces in `fragments.txt`.

use fastrand::Rng;

use crate::project::RUNTIME;

const FRAGMENTS: &str = include_str!("fragments.txt");

/// The macros with which the pieces serve CUDA, HIP and OpenMP alike.
const DIALECT: &str = r#"
#ifdef _OPENMP_TARGET
#define H
#define D
#define KERNEL
#define CONSTANT const
#define SHARED static
#define GRID
#define LAUNCH(call, declaration, argument) declaration; call;
#define DEVICE_CODE(name, ...) void name(int *p) { _Pragma("omp target map(p[:2])") { __VA_ARGS__; } }
#else
#define H __attribute__((host))
#define D __device__
#define KERNEL __global__
#define CONSTANT __constant__
#define SHARED __attribute__((shared))
#define GRID <<<1, 1>>>
template <class F> KERNEL void run(F f) { f(); }
#define LAUNCH(call, declaration, argument) declaration; run GRID(argument);
#define DEVICE_CODE(name, ...) KERNEL void name(int *p) { __VA_ARGS__; }
#endif
#define HD H D
"#;

/// Each line as its label and text.
type Fragment = Vec<(&'static str, &'static str)>;

fn fragments_starting(label: &str) -> Vec<Fragment> {
    let lines = |piece: &'static str| {
        let lines = piece.lines().filter(|line| !line.starts_with('#'));
        Vec::from_iter(lines.map(|line| line.split_once(": ").expect("a line has a label")))
    };
    let pieces = FRAGMENTS.split("\n\n").map(lines);
    pieces.filter(|piece| piece.first().is_some_and(|line| line.0 == label)).collect()
}

/// What has been declared so far.
#[derive(Clone)]
pub(super) struct Program {
    rng: Rng,
    count: usize,
    /// Each with its label.
    expressions: Vec<(&'static str, String)>,
    later: Vec<String>,
}

impl Program {
    /// Returns the text of the header too.
    pub(super) fn with_header(rng: &mut Rng) -> (Self, String) {
        let mut program =
            Self { rng: rng.fork(), count: 0, expressions: Vec::new(), later: Vec::new() };
        let mut text = format!("{RUNTIME}{DIALECT}");
        for _ in 0..rng.usize(2..10) {
            let piece = program.add(if rng.u8(..40) == 0 { "rare" } else { "header" });
            text += &match rng.u8(..8) {
                0 => format!("inline namespace n{} {{\n{piece}}}\n", rng.u8(..2)),
                1 => format!("extern \"C++\" {{\n{piece}}}\n"),
                _ => piece,
            };
        }
        (program, text)
    }

    /// What follows the includes in another source.
    pub(super) fn source(&self, rng: &mut Rng) -> String {
        let mut program = Self { rng: rng.fork(), ..self.clone() };
        let mut text = String::new();
        for _ in 0..rng.usize(1..8) {
            text += &match rng.u8(..10) {
                0..2 if !program.later.is_empty() => {
                    let line = program.later.swap_remove(rng.usize(..program.later.len()));
                    program.fill(&line) + "\n"
                }
                2 => program.add("header"),
                _ => program.add("source"),
            };
        }
        text
    }

    /// Picks a piece whose first line has `label`, and returns its text.
    fn add(&mut self, label: &str) -> String {
        let piece = self.rng.choice(fragments_starting(label)).expect("there are such pieces");
        self.count += 1;
        let (mut text, mut expressions) = (String::new(), Vec::new());
        let name_length = format!("f{}", self.count).len().to_string();
        for (label, line) in piece {
            let line = line.replace('$', &self.count.to_string()).replace("\\n", "\n");
            match label {
                "header" | "rare" | "source" => text += &(self.fill(&line) + "\n"),
                "later" => self.later.push(line.replace("LENGTH", &name_length)),
                _ => expressions.push((label, self.fill(&line))),
            }
        }
        self.expressions.extend(expressions);
        text
    }

    /// Puts an expression in the place of each `@`.
    fn fill(&mut self, line: &str) -> String {
        let mut parts = line.split('@');
        let mut text = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let (sort, rest) = part.split_at(1);
            let labels = match sort {
                "h" => "hbc",
                "d" => "dbc",
                "b" => "bc",
                "c" => "c",
                // The expressions that are errors somewhere are the ones to try on any side.
                _ if self.rng.u8(..4) > 0 => "x",
                _ => "hdbcx",
            };
            let fitting = self.expressions.iter().filter(|(label, _)| labels.contains(label));
            let choice = self.rng.choice(Vec::from_iter(fitting)).map_or("1", |(_, text)| text);
            text += &format!("({choice}){rest}");
        }
        text
    }
}
