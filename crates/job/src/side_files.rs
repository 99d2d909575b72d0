//! Which commands may write a file that is none of their artifacts.
//!
//! Clang runs its jobs one by one, so a file that several of them name ends up as the last one's,
//! or with all their lines in order. The compiler's flags that write files are few, and are listed.
//! LLVM's options say so in their names. The other tools' do not, so there any value that could be
//! a file's name counts.

use std::ffi::OsString;

use crate::{Arg, Job, Role};

/// Starts of the `clang -cc1` flags that write a file, or load code that may.
const COMPILER_FLAGS: [&str; 20] = [
    "--symbol-graph-dir",
    "-add-plugin",
    "-analyzer-dump-egraph",
    "-arcmt-",
    "-as-secure-log-file",
    "-coverage-notes-file",
    "-dependency-dot",
    "-diagnostic-log-file",
    "-dump-minimization-hints",
    "-fixit",
    "-fmodule-output",
    "-fpass-plugin",
    "-fthin-link-bitcode",
    "-fverify-debuginfo-preserve-export",
    "-header-include-file",
    "-load",
    "-module-dependency-dir",
    "-mt-migrate-directory",
    "-serialize-diagnostic-file",
    "-stats-file-append",
];

/// Options in everyday use whose value is a word, and yet no file to write.
const SETTINGS: &str = "I L arch cuda-path def-load-cache def-store-cache dlcm dscm flavor \
    gpu-name m march mattr mcpu o plugin rocm-path u undefined x86-asm-syntax z";
/// An option with one of these in its name may choose a file's name by itself.
const WRITING_WORDS: [&str; 7] = ["dir", "dot", "dump", "export", "file", "output", "print"];
/// With one of these in its name, an option of LLVM takes a file to write or code to run. The list
/// covers all such options that `clang -mllvm --help-hidden` shows.
const LLVM_PATH_WORDS: [&str; 8] =
    ["channel", "directory", "exec", "filename", "log", "path", "plugin", "write"];

impl Job {
    /// Whether it may write a file that the plan does not know of, such as coverage notes.
    pub fn may_write_side_files(&self) -> bool {
        let words = Vec::from_iter(self.args.iter().map(|arg| match arg {
            Arg::Text(text) => Some(text.as_encoded_bytes()),
            _ => None,
        }));
        let first = words.first().copied().flatten();
        match self.role {
            None => {
                let passed_on = words.into_iter().flatten().filter_map(for_device_link);
                may_name_a_file(&Vec::from_iter(passed_on.map(Some)))
            }
            _ if first.is_some_and(|it| it.starts_with(b"-cc1")) => {
                compiler_may_write(words.into_iter().flatten())
            }
            // offcc's own subcommands write only their artifacts.
            Some(Role::Packaging | Role::Verification)
                if first.is_some_and(|it| !it.starts_with(b"-")) =>
            {
                false
            }
            Some(_) => may_name_a_file(&words),
        }
    }
}

/// Whether `clang -cc1` with `args` may write a file that the plan does not know of.
pub fn pass_may_write_side_files(args: &[OsString]) -> bool {
    compiler_may_write(args.iter().map(|arg| arg.as_encoded_bytes()))
}

fn compiler_may_write<'a>(mut words: impl Iterator<Item = &'a [u8]>) -> bool {
    let mut llvm_options = Vec::new();
    while let Some(word) = words.next() {
        if word == b"-mllvm" {
            llvm_options.extend(words.next());
        } else if COMPILER_FLAGS.iter().any(|flag| word.starts_with(flag.as_bytes())) {
            return true;
        }
    }
    llvm_options.into_iter().any(llvm_may_write)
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
    words.iter().enumerate().any(|(at, word)| {
        let may_be_value = std::mem::take(&mut wants_value);
        let Some(word) = *word else { return false };
        if let Some(option) = for_llvm(words[..at].last().copied().flatten(), word) {
            return llvm_may_write(option);
        }
        let for_plugin = word.strip_prefix(b"-plugin-opt=");
        let Some(option) = for_plugin.or(word.strip_prefix(b"-")) else {
            return word.starts_with(b"@") || may_be_value && !is_number_or_switch(word);
        };
        let (name, value) = split_value(option);
        let name = &name[name.iter().take_while(|&&byte| byte == b'-').count()..];
        if SETTINGS.split(' ').any(|setting| name == setting.as_bytes()) {
            return false;
        }
        wants_value = value.is_none() && for_plugin.is_none();
        let takes_artifact = value.is_none() && words.get(at + 1) == Some(&None);
        value.is_some_and(|value| !is_number_or_switch(value))
            || !takes_artifact && has_word(name, &WRITING_WORDS)
    })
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
    use super::*;
    use crate::Plan;

    /// `FILE` in `line` is an artifact.
    fn may_write(role: Option<Role>, line: &str) -> bool {
        let file = Arg::Reads(Plan::default().add_temporary("file"));
        let arg = |word| if word == "FILE" { file.clone() } else { Arg::text(word) };
        Job { role, ..Job::new("job", "tool", line.split(' ').map(arg).collect()) }
            .may_write_side_files()
    }

    #[test]
    fn only_a_word_that_could_name_a_file_counts() {
        for (role, usual, additions) in [
            (
                Some(Role::DevicePass),
                "-cc1 -triple nvptx64 -mllvm -unroll-count=4 -mllvm -a=true -mllvm -b -mllvm 2 \
                 -mllvm -amdgpu-sched-strategy=max-ilp -mllvm -x86-align-branch=jcc \
                 -mllvm -amdgpu-atomic-optimizer-strategy -mllvm DPP -mllvm -pass-remarks=.*",
                "-mllvm -new=x.txt|-mllvm -new -mllvm a/x|-mllvm -attributor-dump-dep-graph|\
                 -mllvm -ir-dump-directory=x|-mllvm -lowertypetests-write-summary=x|\
                 -mllvm -codegen-data-use-path -mllvm x|-mllvm @x|-load x.so",
            ),
            (
                Some(Role::Ptxas),
                "-m64 -O3 --gpu-name sm_80 --output-file FILE FILE -v -dlcm=ca -maxrregcount 32",
                "--fdevice-time-trace=x|--options-file 1|-time x",
            ),
            (
                Some(Role::DeviceLink),
                "-flavor gnu -m elf64_amdgpu --lto-partitions=8 -plugin-opt=mcpu=gfx90a \
                 -plugin-opt=O2 library.bc -plugin-opt=-mattr=+xnack -L /lib -o FILE FILE \
                 -plugin-opt=-amdgpu-sched-strategy=max-ilp -mllvm -regalloc=fast",
                "-Map=x|-Map x|-plugin-opt=stats-file=x|-plugin-opt=-lto-stats-file=x|@x",
            ),
            (Some(Role::Packaging), "-64 --create FILE FILE", "--embedded-fatbin x"),
            (
                None,
                "link-wrapper --clang-path=clang --device-compiler=amdgcn-amd-amdhsa=-O2 -o FILE",
                "--device-linker=-Map=x|--device-linker=amdgcn-amd-amdhsa=-Map=x",
            ),
        ] {
            assert!(!may_write(role, usual), "{usual}");
            for addition in additions.split('|') {
                assert!(may_write(role, &format!("{usual} {addition}")), "{addition}");
            }
        }
        assert!(!may_write(Some(Role::Packaging), "bundler -type=o FILE"));
    }
}
