//! Runs one command line through Clang and through offcc, and compares what they print.

use std::path::Path;

use offcc_testkit::{Finished, Llvm, Sandbox};

use crate::command_line::{CommandLine, USERS_FILE};
use crate::known;

pub(crate) const SAME: &str = "the same output";
pub(crate) const BOTH_REFUSE: &str = "the same refusal";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Look {
    Phases,
    Bindings,
    Commands,
}

#[derive(Clone, Copy, PartialEq)]
enum Driver {
    Clang,
    Offcc,
}

pub(crate) enum Outcome {
    Counted(&'static str),
    Failed(String),
}

/// What one driver said, with nothing in it that changes from run to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Said {
    Lines(Vec<String>),
    /// The first error.
    Refusal(String),
    Crash,
    /// offcc left the command to Clang.
    HandedOver,
}

pub(crate) fn run(sandbox: &Sandbox, llvm: Llvm, line: &CommandLine, look: Look) -> Outcome {
    let flag = match look {
        Look::Phases => "-ccc-print-phases",
        Look::Bindings => "-ccc-print-bindings",
        Look::Commands => "-###",
    };
    let clang = llvm.tool(line.driver);
    let (mut theirs, mut ours) =
        (sandbox.command(&clang), sandbox.command(env!("CARGO_BIN_EXE_offcc")));
    for command in [&mut theirs, ours.arg(&clang)] {
        command
            .args([flag, "-v", "-cuid=1"])
            .args(&line.args)
            // conda's Clangs come with configuration files, which add inputs to a link.
            .env("CLANG_NO_DEFAULT_CONFIG", "1")
            .env("LLVM_DISABLE_SYMBOLIZATION", "1");
    }
    let say = |finished, driver| Said::new(&finished, driver, look, &sandbox.tmp());
    let theirs = say(Finished::of(&mut theirs), Driver::Clang);
    let ours = match Finished::unless_handed_over(&mut ours) {
        Some(finished) => say(finished, Driver::Offcc),
        // Clang may refuse a line for offcc, but not plan one.
        None if matches!(theirs, Said::Refusal(_)) => theirs.clone(),
        None => Said::HandedOver,
    };
    let verdict = match &ours {
        _ if ours != theirs => known::explain(line, look, &theirs, &ours),
        Said::Refusal(_) => Some(BOTH_REFUSE),
        Said::Lines(_) => Some(SAME),
        Said::Crash | Said::HandedOver => None,
    };
    verdict.map_or_else(
        || {
            let (seed, args) = (line.seed, line.args.join(" "));
            let difference = difference(&theirs, &ours);
            Outcome::Failed(format!(
                "seed {seed}: they differ\n{} {flag} {args}\n{difference}",
                clang.display()
            ))
        },
        Outcome::Counted,
    )
}

impl Said {
    fn new(finished: &Finished, driver: Driver, look: Look, tmp: &Path) -> Self {
        let stderr = finished.stderr();

        if !matches!(finished.output.status.code(), Some(0 | 1)) || stderr.contains("PLEASE submit")
        {
            return Self::Crash;
        }
        if let Some((_, error)) = stderr.split_once("error: ") {
            return Self::Refusal(error.lines().next().unwrap_or_default().to_owned());
        }
        let tmp = tmp.to_str().unwrap();
        let lines = stderr.lines();
        Self::Lines(match look {
            Look::Phases => lines.filter(|line| is_phase(line)).map(str::to_owned).collect(),
            Look::Bindings => {
                let bindings = lines.filter(|line| line.starts_with("# "));
                bindings.map(|line| without_random_digits(line, tmp)).collect()
            }
            Look::Commands => tool_runs(&finished.output.stderr, driver, tmp),
        })
    }
}

fn is_phase(line: &str) -> bool {
    let line = line.trim_start_matches([' ', '|', '+', '-']);
    line.split_once(": ").is_some_and(|(number, _)| number.parse::<u32>().is_ok())
}

/// Turns `/tmp/a-sm_80-1f2e3d.s` into `a-sm_80.s`.
fn without_random_digits(line: &str, tmp: &str) -> String {
    let pieces = line.split('"').map(|piece| {
        match piece.strip_prefix(tmp).and_then(|name| name.rsplit_once('.')) {
            Some((stem, suffix)) => format!("{}.{suffix}", &stem[..stem.len() - "-1f2e3d".len()]),
            None => piece.to_owned(),
        }
    });
    pieces.collect::<Vec<_>>().join("\"")
}

/// The runs of the compiler, the assemblers and `ptxas`, each as its words in order. offcc has steps
/// of its own for the rest, and gives every pass its own depfile.
fn tool_runs(stderr: &[u8], driver: Driver, tmp: &str) -> Vec<String> {
    let commands = offcc_toolchain::parse_commands(stderr).into_iter();
    let runs = commands.filter_map(|words| {
        let mut words: Vec<_> =
            words.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let is_run = words[1].starts_with("-cc1") || words[0].ends_with("as");
        remove_with_value(&mut words, "-dependency-file");
        if words.iter().any(|word| ["-E", "-Eonly", "-fsyntax-only"].contains(&word.as_str())) {
            // There is nothing to embed yet, though Clang names a file.
            words.retain(|word| !word.starts_with("-fembed-offload-object="));
            remove_with_value(&mut words, "-fcuda-include-gpubinary");
        }
        if driver == Driver::Clang && words[1] == "-cc1" {
            move_planned_flags(&mut words);
        }
        for word in &mut words {
            if let Some(start) = word.find(tmp) {
                *word = format!("{}TEMPORARY.{}", &word[..start], word.rsplit('.').next().unwrap());
            }
        }
        is_run.then(|| words.join(" "))
    });
    runs.collect()
}

/// offcc gives a pass its unit ID, and then the file that it takes from the other side, right before
/// `[-o OUTPUT] -x LANGUAGE INPUT`. Only the last use of a flag moves, so it passes no other use.
fn move_planned_flags(words: &mut Vec<String>) {
    // The last unit ID counts, and offcc drops any other.
    let mut ids = words.iter().filter(|word| word.starts_with("-cuid=")).count();
    words.retain(|word| {
        let is_id = word.starts_with("-cuid=");
        ids -= usize::from(is_id);
        !is_id || ids == 0
    });
    let has_output = words[words.len() - 5] == "-o";
    let end = words.len() - if has_output { 5 } else { 3 };
    for (flag, length) in [
        ("-cuid=", 1),
        ("-fcuda-include-gpubinary", 2),
        ("-fembed-offload-object=", 1),
        ("-fopenmp-host-ir-file-path", 2),
    ] {
        if let Some(start) = words[..end].iter().rposition(|word| word.starts_with(flag))
            && !words[start + length - 1].ends_with(USERS_FILE)
        {
            words[start..end].rotate_left(length);
        }
    }
}

fn remove_with_value(words: &mut Vec<String>, flag: &str) {
    if let Some(position) = words.iter().position(|word| word == flag) {
        words.drain(position..position + 2);
    }
}

fn difference(theirs: &Said, ours: &Said) -> String {
    let (Said::Lines(theirs), Said::Lines(ours)) = (theirs, ours) else {
        let brief = |said: &Said| format!("{said:?}").chars().take(200).collect::<String>();
        return format!("Clang: {}\noffcc: {}", brief(theirs), brief(ours));
    };
    let same = theirs.iter().zip(ours).take_while(|(theirs, ours)| theirs == ours).count();
    let [theirs, ours] = [theirs, ours].map(|lines| lines.get(same).map_or("", String::as_str));
    let word = theirs.split(' ').zip(ours.split(' ')).take_while(|(a, b)| a == b).count();
    let near = |line: &str| {
        Vec::from_iter(line.split(' ').skip(word.saturating_sub(3)).take(20)).join(" ")
    };
    format!("line {same}, word {word}\nClang: {}\noffcc: {}", near(theirs), near(ours))
}
