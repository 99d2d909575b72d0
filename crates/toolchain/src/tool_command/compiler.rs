//! Takes the files, the unit ID and the embedded images out of a `clang -cc1` command.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;

use offcc_cc1::{Meaning, Tag};

use super::{Emit, Pass, Word};

const EMITS: [(Meaning, Emit); 6] = [
    (Meaning::EmitsPreprocessed, Emit::Preprocessed),
    (Meaning::EmitsNothing, Emit::Nothing),
    (Meaning::EmitsBitcode, Emit::Ir),
    (Meaning::EmitsIrText, Emit::Ir),
    (Meaning::EmitsAssembly, Emit::Assembly),
    (Meaning::EmitsObject, Emit::Object),
];

/// Parses a compiler pass's `-cc1` command; its job keeps the tags. `written` has earlier commands' outputs.
pub(super) fn extract(
    mut args: Vec<OsString>,
    pass: &mut Pass,
    written: &mut HashSet<OsString>,
) -> Vec<Word> {
    let output = take_files(&mut args);
    let tags = offcc_cc1::parse(&args);
    let mut words = Vec::with_capacity(args.len());
    for (arg, tag) in args.into_iter().zip(tags) {
        let (flag, value) = tag.split(&arg).unzip();
        describe(pass, tag, value);
        let word = match value {
            Some(value) if is_added_by_planner(tag, value, written) => {
                if tag.is_separate_value() {
                    words.pop();
                    pass.tags.pop();
                }
                continue;
            }
            Some(path) if tag.has(Meaning::SideOutput) => {
                Word::SideOutput(flag.unwrap_or_default().into(), path.into())
            }
            Some(_) if tag.has(Meaning::RecordedCommand) => Word::Text(as_typed(arg)),
            _ => Word::Text(arg),
        };
        words.push(word);
        pass.tags.push(tag);
    }
    written.extend(output);
    words
}

/// Removes the final `[-o OUTPUT] -x LANGUAGE INPUT` and returns the output.
fn take_files(args: &mut Vec<OsString>) -> Option<OsString> {
    args.truncate(args.len().saturating_sub(3));
    let flag = args.len().checked_sub(2).filter(|&flag| args[flag] == "-o")?;
    args.drain(flag..).next_back()
}

/// Whether the planner adds this flag itself, with a value of its own.
fn is_added_by_planner(tag: Tag, value: &OsStr, written: &HashSet<OsString>) -> bool {
    tag.has(Meaning::Depfile)
        || tag.has(Meaning::Cuid)
        || tag.has(Meaning::OtherSidesCode) && written.contains(value)
}

/// Adds to `pass` what one argument says.
fn describe(pass: &mut Pass, tag: Tag, value: Option<&OsStr>) {
    pass.is_lto |= tag.has(Meaning::Lto);
    pass.is_device |= tag.has(Meaning::CudaDevice) || tag.has(Meaning::OpenMpDevice);
    if pass.emit.is_none() {
        pass.emit = EMITS.iter().find(|(meaning, _)| tag.has(*meaning)).map(|&(_, emit)| emit);
    }
    let Some(value) = value else { return };
    let text = || value.to_string_lossy().into_owned();
    if tag.has(Meaning::Triple) && pass.triple.is_empty() {
        pass.triple = text();
    } else if tag.has(Meaning::TargetCpu) && pass.processor.is_none() {
        pass.processor = Some(text());
    } else if tag.has(Meaning::TargetFeature) {
        pass.features.push(text());
    } else if tag.has(Meaning::MainFileName) && pass.main_file_name.is_empty() {
        pass.main_file_name = value.into();
    } else if tag.has(Meaning::Cuid) {
        pass.cuid = Some(value.into());
    } else if tag.has(Meaning::Depfile) {
        pass.depfile = Some(value.into());
    }
}

/// Removes the flags that offcc added from the text that `-grecord-command-line` records.
fn as_typed(command: OsString) -> OsString {
    const FLAG: &[u8] = b" -###";
    let mut command = command.into_vec();
    if let Some(start) = command.windows(FLAG.len()).position(|window| window == FLAG) {
        command.drain(start..start + FLAG.len());
    }
    // Of the flags that offcc adds, only this one can be in a command that Clang compiles.
    const CCCL: &[u8] = b" -idirafter ";
    if command.ends_with(b"/include/cccl")
        && let Some(start) = command.windows(CCCL.len()).rposition(|window| window == CCCL)
    {
        command.truncate(start);
    }
    OsString::from_vec(command)
}
