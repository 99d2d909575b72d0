//! Takes the files, the unit ID and the embedded images out of a `clang -cc1` command.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use offcc_options::strip_prefix;

use super::{Emit, Pass, Word};

/// Flags whose value is the user's text, and so may look like any flag.
const FREE_TEXT: [&str; 12] = [
    "-D",
    "-U",
    "-I",
    "-MT",
    "-include",
    "-imacros",
    "-isystem",
    "-iquote",
    "-idirafter",
    "-mllvm",
    "-dumpdir",
    "-split-dwarf-file",
];
const SIDE_OUTPUTS: [&str; 3] = ["-split-dwarf-output", "-stack-usage-file", "-opt-record-file"];
const JOINED_SIDE_OUTPUTS: [&str; 2] = ["-ftime-trace=", "-stats-file="];

pub(super) fn extract(
    mut args: Vec<OsString>,
    pass: &mut Pass,
    written: &mut HashSet<OsString>,
) -> Vec<Word> {
    let output = take_files(&mut args);
    let mut words = Vec::with_capacity(args.len());
    let mut args = args.into_iter();
    while let Some(arg) = args.next() {
        let flag = arg.to_str().unwrap_or_default();
        let mut value = || args.next().unwrap_or_default();
        let next = match flag {
            "-fcuda-include-gpubinary" | "-fopenmp-host-ir-file-path" | "-dependency-file" => {
                let value = value();
                if flag == "-dependency-file" {
                    pass.depfile = Some(value.into());
                } else if !written.contains(&value) {
                    words.extend([arg, value].map(Word::Text));
                }
                continue;
            }
            "-triple" | "-target-cpu" | "-target-feature" | "-main-file-name" => {
                let value = value();
                describe(pass, flag, &value);
                Word::Text(value)
            }
            "-dwarf-debug-flags" | "-record-command-line" => Word::Text(as_typed(value())),
            _ if FREE_TEXT.contains(&flag) => Word::Text(value()),
            _ if SIDE_OUTPUTS.contains(&flag) => Word::SideOutput("", value().into()),
            _ => {
                words.extend(single_word(arg, pass, written));
                continue;
            }
        };
        words.extend([Word::Text(arg), next]);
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

fn describe(pass: &mut Pass, flag: &str, value: &OsStr) {
    let text = || value.to_string_lossy().into_owned();
    match flag {
        "-triple" if pass.triple.is_empty() => pass.triple = text(),
        "-target-cpu" if pass.processor.is_none() => pass.processor = Some(text()),
        "-target-feature" => pass.features.push(text()),
        "-main-file-name" if pass.main_file_name.is_empty() => pass.main_file_name = value.into(),
        _ => {}
    }
}

fn single_word(arg: OsString, pass: &mut Pass, written: &HashSet<OsString>) -> Option<Word> {
    if let Some(cuid) = strip_prefix(&arg, "-cuid=") {
        pass.cuid = Some(cuid.to_owned());
        return None;
    }
    if strip_prefix(&arg, "-fembed-offload-object=").is_some_and(|path| written.contains(path)) {
        return None;
    }
    for prefix in JOINED_SIDE_OUTPUTS {
        if let Some(path) = strip_prefix(&arg, prefix) {
            return Some(Word::SideOutput(prefix, path.into()));
        }
    }
    pass.is_lto |= strip_prefix(&arg, "-flto=").is_some();
    pass.is_device |= arg == "-fcuda-is-device" || arg == "-fopenmp-is-target-device";
    pass.emit = pass.emit.or(match arg.as_bytes() {
        b"-E" | b"-Eonly" => Some(Emit::Preprocessed),
        b"-fsyntax-only" => Some(Emit::Nothing),
        b"-emit-llvm" | b"-emit-llvm-bc" => Some(Emit::Ir),
        b"-S" => Some(Emit::Assembly),
        b"-emit-obj" => Some(Emit::Object),
        _ => None,
    });
    Some(Word::Text(arg))
}

/// `-grecord-command-line` would otherwise record the question and not the user's command.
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
