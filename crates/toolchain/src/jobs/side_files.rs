//! Which commands may write a file that is none of their artifacts.
//!
//! Clang runs its jobs in order, so if several write the same file, the last one wins or all append
//! to it. offcc must run such jobs in order too. For `clang -cc1`, the flag table says which flags
//! write files. LLVM's options are judged by their names. For other tools, any value that could be
//! a file name counts.

use offcc_cc1::{Args, Meaning};
use offcc_job::{Arg, Command};

/// Common options whose value is never a file to write.
const HARMLESS_OPTIONS: &str = "I L arch cuda-path def-load-cache def-store-cache dlcm dscm flavor \
    gpu-name m march mattr mcpu o plugin rocm-path u undefined x86-asm-syntax z";
/// An option with one of these in its name may choose a file's name by itself.
const WRITING_WORDS: [&str; 7] = ["dir", "dot", "dump", "export", "file", "output", "print"];
/// With one of these in its name, an option of LLVM takes a file to write or code to run. The list
/// covers all such options that `clang -mllvm --help-hidden` shows.
const LLVM_PATH_WORDS: [&str; 8] =
    ["channel", "directory", "exec", "filename", "log", "path", "plugin", "write"];

pub(super) fn of_compiler(args: &Args) -> bool {
    let mut llvm_options = args.values(Meaning::LlvmOption);
    args.has(Meaning::WritesUntrackedFile)
        || llvm_options.any(|option| llvm_may_write(option.as_encoded_bytes()))
}

pub(super) fn of_tool(command: &Command) -> bool {
    may_name_a_file(&Vec::from_iter(command.args.iter().map(text_of)))
}

/// Only the flags that `offcc link-wrapper` passes on to device links count.
pub(super) fn of_link_wrapper(command: &Command) -> bool {
    let passed_on = command.args.iter().filter_map(text_of).filter_map(for_device_link);
    may_name_a_file(&Vec::from_iter(passed_on.map(Some)))
}

/// `None` if the argument names an artifact.
fn text_of(arg: &Arg) -> Option<&[u8]> {
    match arg {
        Arg::Text(text) => Some(text.as_encoded_bytes()),
        _ => None,
    }
}

/// `word` is an option of LLVM, or the value of the one before it. Most values that are words
/// choose a setting, as in `-amdgpu-sched-strategy=max-ilp`.
fn llvm_may_write(word: &[u8]) -> bool {
    if !word.starts_with(b"-") {
        return word.starts_with(b"@") || looks_like_a_path(word);
    }
    let (name, value) = split_value(word);
    has_word(name, &WRITING_WORDS)
        || has_word(name, &LLVM_PATH_WORDS) && !value.is_some_and(is_number_or_switch)
        || value.is_some_and(looks_like_a_path)
}

/// The option that `word` hands from a linker to LLVM, given the word `before` it.
fn for_llvm<'a>(before: Option<&[u8]>, word: &'a [u8]) -> Option<&'a [u8]> {
    if matches!(before, Some(b"-mllvm" | b"--mllvm")) {
        return Some(word);
    }
    let (name, value) = split_value(word);
    let passes_on = matches!(name, b"-plugin-opt" | b"--plugin-opt" | b"-mllvm" | b"--mllvm");
    value.filter(|value| passes_on && value.starts_with(b"-"))
}

fn has_word(name: &[u8], words: &[&str]) -> bool {
    name.split(|&byte| byte == b'-').any(|part| words.iter().any(|it| part == it.as_bytes()))
}

/// Whether it has a folder or an extension.
fn looks_like_a_path(value: &[u8]) -> bool {
    value.contains(&b'/') || value.windows(2).any(|it| it[0] == b'.' && it[1].is_ascii_alphabetic())
}

/// The `WORD` in the link wrapper's `--device-linker=[TRIPLE=]WORD` or `--device-compiler=...`.
fn for_device_link(word: &[u8]) -> Option<&[u8]> {
    let word =
        word.strip_prefix(b"--device-linker=").or(word.strip_prefix(b"--device-compiler="))?;
    Some(split_value(word).1.filter(|_| !word.starts_with(b"-")).unwrap_or(word))
}

/// Whether one of a tool's `words` could name a file to write. An artifact's word is `None`.
fn may_name_a_file(words: &[Option<&[u8]>]) -> bool {
    let mut wants_value = false;
    for (at, word) in words.iter().enumerate() {
        let may_be_value = std::mem::take(&mut wants_value);
        let Some(word) = *word else { continue };
        if let Some(option) = for_llvm(words[..at].last().copied().flatten(), word) {
            if llvm_may_write(option) {
                return true;
            }
            continue;
        }
        let for_plugin = word.strip_prefix(b"-plugin-opt=");
        let Some(option) = for_plugin.or(word.strip_prefix(b"-")) else {
            if word.starts_with(b"@") || may_be_value && !is_number_or_switch(word) {
                return true;
            }
            continue;
        };
        let (name, value) = split_value(option);
        let name = &name[name.iter().take_while(|&&byte| byte == b'-').count()..];
        if HARMLESS_OPTIONS.split(' ').any(|harmless| name == harmless.as_bytes()) {
            continue;
        }
        wants_value = value.is_none() && for_plugin.is_none();
        let takes_artifact = value.is_none() && words.get(at + 1) == Some(&None);
        if value.is_some_and(|value| !is_number_or_switch(value))
            || !takes_artifact && has_word(name, &WRITING_WORDS)
        {
            return true;
        }
    }
    false
}

fn split_value(option: &[u8]) -> (&[u8], Option<&[u8]>) {
    let mut parts = option.splitn(2, |&byte| byte == b'=');
    (parts.next().unwrap_or_default(), parts.next())
}

fn is_number_or_switch(value: &[u8]) -> bool {
    value.iter().all(|byte| byte.is_ascii_digit() || b"-.,".contains(byte))
        && value.iter().any(u8::is_ascii_digit)
        || value.eq_ignore_ascii_case(b"true")
        || value.eq_ignore_ascii_case(b"false")
}

#[cfg(test)]
mod tests {
    use offcc_job::{Plan, PreambleScope, Role, Subject};

    use super::*;
    use crate::jobs;

    /// `FILE` in `line` is an artifact.
    fn may_write(role: Role, line: &str) -> bool {
        let file = Arg::Reads(Plan::default().add_temporary("file"));
        let arg = |word| if word == "FILE" { file.clone() } else { Arg::text(word) };
        let command = Command::new("tool", line.split(' ').map(arg).collect());
        let (subject, tags) = (Subject::new(role, "job"), offcc_cc1::parse(line.split(' ')));
        let job = match role {
            Role::DevicePass => jobs::compiler(subject, command, tags, PreambleScope::All),
            Role::Link => jobs::link_wrapper(subject, command),
            _ => jobs::tool(subject, command),
        };
        job.policy.may_write_side_files
    }

    #[test]
    fn only_a_word_that_could_name_a_file_counts() {
        for (role, usual, additions) in [
            (
                Role::DevicePass,
                "-cc1 -triple nvptx64 -mllvm -unroll-count=4 -mllvm -a=true -mllvm -b -mllvm 2 \
                 -mllvm -amdgpu-sched-strategy=max-ilp -mllvm -x86-align-branch=jcc \
                 -mllvm -amdgpu-atomic-optimizer-strategy -mllvm DPP -mllvm -pass-remarks=.*",
                "-mllvm -new=x.txt|-mllvm -new -mllvm a/x|-mllvm -attributor-dump-dep-graph|\
                 -mllvm -ir-dump-directory=x|-mllvm -lowertypetests-write-summary=x|\
                 -mllvm -codegen-data-use-path -mllvm x|-mllvm @x|-load x.so",
            ),
            (
                Role::Ptxas,
                "-m64 -O3 --gpu-name sm_80 --output-file FILE FILE -v -dlcm=ca -maxrregcount 32",
                "--fdevice-time-trace=x|--options-file 1|-time x",
            ),
            (
                Role::DeviceLink,
                "-flavor gnu -m elf64_amdgpu --lto-partitions=8 -plugin-opt=mcpu=gfx90a \
                 -plugin-opt=O2 library.bc -plugin-opt=-mattr=+xnack -L /lib -o FILE FILE \
                 -plugin-opt=-amdgpu-sched-strategy=max-ilp -mllvm -regalloc=fast",
                "-Map=x|-Map x|-plugin-opt=stats-file=x|-plugin-opt=-lto-stats-file=x|@x",
            ),
            (Role::Packaging, "-64 --create FILE FILE", "--embedded-fatbin x"),
            (
                Role::Link,
                "link-wrapper --clang-path=clang --device-compiler=amdgcn-amd-amdhsa=-O2 -o FILE",
                "--device-linker=-Map=x|--device-linker=amdgcn-amd-amdhsa=-Map=x",
            ),
        ] {
            assert!(!may_write(role, usual), "{usual}");
            for addition in additions.split('|') {
                assert!(may_write(role, &format!("{usual} {addition}")), "{addition}");
            }
        }
    }
}
