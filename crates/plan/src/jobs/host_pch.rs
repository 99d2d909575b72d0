//! Replaces a precompiled header that the host and a device would share with the header's text.
//!
//! A precompiled header fits one target and one language, so Clang refuses such a command. CMake
//! makes one for `target_precompile_headers` if the C++ compiler is the one that offloads.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use offcc_options::Invocation;
use offcc_toolchain::{ToolCommand, Word};

use super::PlanningContext;

const FLAG: &str = "-include-pch";

/// `None` if no command changes.
pub(super) fn include_as_text(
    invocation: &Invocation,
    commands: &[ToolCommand],
    context: &PlanningContext,
) -> Option<Vec<ToolCommand>> {
    let of_side = |is_device| {
        let passes = commands.iter().filter(move |it| it.pass.is_device == is_device);
        let checked = passes.filter(|it| !it.has_flag("-fno-validate-pch"));
        checked.flat_map(|it| it.values_of(FLAG)).map(|(_, file)| file)
    };
    let shared = of_side(true).find(|file| of_side(false).any(|other| other == *file));
    // In a folder, each pass finds the precompiled header that fits it.
    let shared = shared.filter(|file| !(context.is_folder)(file.as_ref()))?;
    // Clang's driver and CMake both name it after the header that the command includes.
    let suffixes = [b".pch", b".gch"];
    let header = suffixes.iter().find_map(|suffix| shared.as_bytes().strip_suffix(*suffix))?;
    let header = invocation.words().find(|&word| word == OsStr::from_bytes(header))?;
    Some(commands.iter().map(|command| replace(command, shared, header)).collect())
}

fn replace(command: &ToolCommand, precompiled: &OsStr, header: &OsStr) -> ToolCommand {
    let mut changed = command.clone();
    let is_included = command.values_of("-include").any(|(_, file)| file == header);
    let words = if is_included { &[][..] } else { &["-include".as_ref(), header] };
    // OpenMP's device passes get each `-Xclang` flag twice.
    let uses = Vec::from_iter(command.values_of(FLAG).filter(|&(_, file)| file == precompiled));
    for (value, _) in uses.into_iter().rev() {
        changed.words.splice(value - 1..=value, words.iter().map(|&it| Word::Text(it.into())));
        changed.pass.tags.splice(value - 1..=value, offcc_cc1::parse(words));
    }
    changed
}
