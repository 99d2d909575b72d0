//! Suggests a way out of a command that Clang refused.

use std::process::Command;

use bstr::ByteSlice;
use offcc_exec::Runner;
use offcc_options::{ArchChange, Invocation, Sides};
use offcc_toolchain::Clang;

use crate::console;

/// What comes before the name in Clang's errors, and how the names that would do there start.
const REFUSALS: [(&str, &str); 4] = [
    ("CUDA gpu architecture: ", "sm_"),
    ("HIP gpu architecture: ", "gfx"),
    ("invalid target ID '", "gfx"),
    ("target architecture '", ""),
];
const FEATURES: [&str; 2] = ["xnack", "sramecc"];
const MOST_EDITS: usize = 2;

/// Prints a note if Clang's `diagnostics` refuse `-o` because each architecture has its own output.
pub(super) fn one_output(invocation: &Invocation, diagnostics: &[u8]) {
    let is_refused = diagnostics.contains_str("cannot specify -o when generating multiple output");
    let sources = invocation.inputs.iter().filter(|input| input.is_file).count();
    let mut archs = Vec::new();
    for (_, change) in &invocation.arch_changes {
        match change {
            ArchChange::Add(arch) if !archs.contains(&&**arch) => archs.push(&**arch),
            ArchChange::Remove(arch) => archs.retain(|it| it != arch && arch != "all"),
            _ => {}
        }
    }
    let Some((last, others @ [_, ..])) = archs.split_last() else { return };
    if !is_refused || sources != 1 {
        return;
    }
    let others = others.join(", ");
    let way_out = match invocation.sides {
        Sides::DeviceOnly if invocation.offloads_hip() => {
            "name one architecture, or add --gpu-bundle-output"
        }
        Sides::DeviceOnly => "or name one architecture",
        _ => "or add --offload-host-only",
    };
    let note = format!("{others} and {last} each get a file; leave out -o, {way_out}");
    console::say("note", note);
}

/// Prints a note for each architecture that Clang's `diagnostics` refuse.
pub(super) fn architectures(runner: &Runner, clang: &Clang, diagnostics: &[u8]) {
    let text = String::from_utf8_lossy(diagnostics);
    let refused = text.lines().filter_map(|line| {
        let (rest, family) = REFUSALS
            .iter()
            .find_map(|&(start, family)| Some((line.split_once(start)?.1, family)))?;
        Some((rest.split(['\'', '\x1b']).next()?, family))
    });
    let mut refused: Vec<_> = refused.collect();
    refused.dedup();
    if refused.is_empty() {
        return;
    }
    let known = known_processors(runner, clang);
    for (name, family) in refused {
        if let Some(nearest) = nearest_target(name, family, &known).filter(|it| it != name) {
            console::say("note", format_args!("did you mean '{nearest}' instead of '{name}'?"));
        }
    }
}

/// Clang is asked, so that there is no list of GPUs here to fall out of date.
fn known_processors(runner: &Runner, clang: &Clang) -> Vec<String> {
    // A wrapper's flags for the host may be errors for a GPU.
    let clang = clang.see_through_wrapper().unwrap_or_else(|| clang.clone());
    let mut names = Vec::new();
    for (triple, start) in [("nvptx64", "sm_"), ("amdgcn", "gfx")] {
        let mut command = Command::new(clang.unwrapped_path());
        command.args(["-target", triple, "-nogpulib", "-print-supported-cpus"]);
        let Ok(output) = runner.capture(command) else { continue };
        let listing = String::from_utf8_lossy(&output.stderr);
        names.extend(listing.split_whitespace().filter(|it| it.starts_with(start)).map(Into::into));
    }
    names
}

fn nearest_target(target: &str, family: &str, processors: &[String]) -> Option<String> {
    let target = target.to_lowercase();
    let mut parts = target.split(':');
    // nvcc's and CMake's spellings, and letters that look like digits.
    let name = parts.next()?.trim_start_matches("compute_").replace('.', "");
    let name = name.replace('o', "0").replace('l', "1");
    let is_number = name.starts_with(|first: char| first.is_ascii_digit());
    let start = if family.is_empty() { "sm_" } else { family };
    let name = if is_number { format!("{start}{name}") } else { name };
    let processors = processors.iter().map(String::as_str).filter(|it| it.starts_with(family));
    let mut fixed = nearest(&name, processors)?.to_owned();
    for feature in parts {
        let sign = if feature.ends_with('-') { '-' } else { '+' };
        let feature = nearest(feature.trim_end_matches(['+', '-']), FEATURES.into_iter())?;
        fixed.push_str(&format!(":{feature}{sign}"));
    }
    Some(fixed)
}

/// Among equals, the one that starts the same way: `sm_80` and not `sm_21` for `sm_81`.
fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let rank = |other: &str| {
        let shared = name.bytes().zip(other.bytes()).take_while(|(ours, theirs)| ours == theirs);
        (strsim::osa_distance(name, other), name.len() - shared.count())
    };
    known.min_by_key(|other| rank(other)).filter(|other| rank(other).0 <= MOST_EDITS)
}
