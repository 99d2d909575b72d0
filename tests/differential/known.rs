//! The intended differences from Clang. The long tier fails if one of them is no longer seen.

use crate::command_line::CommandLine;
use crate::compare::{Look, Said};

const OWN_KIND: &str = "a plain source beside CUDA or HIP stays plain; Clang's new driver \
    gives it their kind, their include paths and their names for saved temporaries";
const EARLY_REFUSAL: &str = "a flag that no command could use is refused at once; Clang prints \
    phases and bindings for it, and refuses it only when it makes the commands";
const STATIC_LIBRARY: &str = "a static library's members are compiled like any other object; \
    Clang's new driver forgets their device code";

const SHARED_NAME: &str = "where Clang gives one name to two saved temporaries, only the last \
    has it, so that neither step reads the other's file";

pub(crate) const REASONS: [&str; 4] = [SHARED_NAME, OWN_KIND, EARLY_REFUSAL, STATIC_LIBRARY];

/// The reason that accounts for the whole difference, if there is one.
pub(crate) fn explain(
    line: &CommandLine,
    look: Look,
    theirs: &Said,
    ours: &Said,
) -> Option<&'static str> {
    match (theirs, ours) {
        (_, Said::Refusal(error)) if look != Look::Commands => {
            error.starts_with("unsupported option '-foffload-lto").then_some(EARLY_REFUSAL)
        }
        (Said::Lines(theirs), Said::Lines(ours)) if theirs.len() == ours.len() => {
            let mut differing = theirs.iter().zip(ours).filter(|(theirs, ours)| theirs != ours);
            if look == Look::Commands && line.has("--emit-static-lib") {
                differing.all(|(_, ours)| !is_device_run(ours)).then_some(STATIC_LIBRARY)
            } else if look == Look::Commands
                && differing.clone().all(|(theirs, ours)| is_renamed(theirs, ours))
            {
                Some(SHARED_NAME)
            } else {
                let plain = line.plain_sources();
                let own_kind = |(theirs, ours): (&String, &String)| match look {
                    Look::Phases => without_host_kind(theirs) == *ours,
                    Look::Bindings => without_host_names(theirs) == without_host_names(ours),
                    Look::Commands => {
                        is_plain_run(ours, &plain)
                            || is_renamed(theirs, ours)
                            || !ours.contains("-cc1")
                    }
                };
                (!plain.is_empty() && differing.all(own_kind)).then_some(OWN_KIND)
            }
        }
        _ => None,
    }
}

fn without_host_kind(phase: &str) -> String {
    phase.replace(", (host-cuda)", "").replace(", (host-hip)", "")
}

/// Turns `b-host-x86_64-pc-linux-gnu.o` into `b.o`.
fn without_host_names(binding: &str) -> String {
    let mut pieces = binding.split("-host-");
    let first = pieces.next().unwrap_or_default();
    [first]
        .into_iter()
        .chain(pieces.map(|piece| piece.split_once("-gnu").map_or(piece, |it| it.1)))
        .collect()
}

fn is_plain_run(run: &str, plain_sources: &[&str]) -> bool {
    run.split(' ').any(|word| plain_sources.contains(&word)) && !run.contains("-aux-triple")
}

/// Whether the runs differ only in that ours has temporaries where Clang's has saved files.
fn is_renamed(theirs: &str, ours: &str) -> bool {
    let [theirs, ours] = [theirs, ours].map(|run| run.split(' ').collect::<Vec<_>>());
    theirs.len() == ours.len()
        && ours
            .iter()
            .zip(theirs)
            .all(|(ours, theirs)| ours.contains("TEMPORARY") || *ours == theirs)
}

fn is_device_run(run: &str) -> bool {
    run.contains("-fcuda-is-device") || run.contains("-fopenmp-is-target-device")
}
