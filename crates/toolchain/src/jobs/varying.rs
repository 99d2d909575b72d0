//! Finds flags that may mean something else next time: `native` for this machine's processor or
//! GPUs, and random unit IDs. Any tool may have them, and so may Clang's configuration files.

use std::ffi::OsString;
use std::mem;

use bstr::ByteSlice;

const DEFINES_MACRO: [&str; 4] = ["-D", "-U", "--define-macro", "--undefine-macro"];
/// The word after one of these is text, which no tool reads as a flag.
const TAKES_TEXT: [&str; 7] =
    ["-D", "--define-macro", "-MT", "-MQ", "-I", "-dwarf-debug-flags", "-record-command-line"];
/// The ends of flags after which the word `native` names a processor or GPU.
const TAKES_PROCESSOR: [&str; 5] = ["arch", "cpu", "gpu-name", "-mllvm", "-ptxas"];

/// Why a command with these `words` is uncacheable, if it is.
pub(super) fn reason(words: &[OsString]) -> Option<String> {
    let flag = varying_flag(words.iter().map(|word| word.as_encoded_bytes()))?;
    Some(format!("a flag may mean something else next time: '{}'", flag.as_bstr()))
}

/// Whether the text of a configuration file, or of `CCC_OVERRIDE_OPTIONS`, has such a flag.
pub fn configuration_varies(text: &[u8]) -> bool {
    let is_separator = |letter: char| letter.is_whitespace() || "\"'".contains(letter);
    varying_flag(text.fields_with(is_separator).map(without_edit)).is_some()
}

/// The first of `words` that asks for this machine's processor or GPUs, or for a random unit ID.
/// Any flag with the value `native` counts, unless its value is known to be the user's own text.
fn varying_flag<'a>(mut words: impl Iterator<Item = &'a [u8]>) -> Option<&'a [u8]> {
    let is_macro = |word: &[u8]| DEFINES_MACRO.iter().any(|it| word.starts_with_str(it));
    let mut previous: &[u8] = b"";
    words.find(|&word| {
        let flag = mem::replace(&mut previous, word);
        let is_text = is_macro(word)
            || word.strip_prefix(b"-Wp,").is_some_and(|list| list.split_str(",").all(is_macro))
            || TAKES_TEXT.iter().any(|it| flag == it.as_bytes()) && !word.starts_with(b"-");
        let is_in_name = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        // Some targets take a processor's name in any case.
        let lower = word.to_ascii_lowercase();
        let says_native = lower.find_iter("native").any(|at| {
            let is_value = match lower[..at].last() {
                Some(byte) => b"=, ".contains(byte),
                None => TAKES_PROCESSOR.iter().any(|end| flag.ends_with_str(end)),
            };
            is_value && !lower.get(at + "native".len()).is_some_and(|&byte| is_in_name(byte))
        });
        !is_text && (says_native || word.contains_str("-cuid=random"))
    })
}

/// In `CCC_OVERRIDE_OPTIONS`, these signs say where a word is added.
fn without_edit(word: &[u8]) -> &[u8] {
    word.trim_start_with(|sign| sign == '+' || sign == '^')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn native_varies_as_a_flags_value_and_not_as_a_macros() {
        let varies = |line: &str| varying_flag(line.split('|').map(str::as_bytes)).is_some();
        for line in [
            "-march=native",
            "-mcpu=NATIVE+crc",
            "-DA|-mtune=native",
            "--offload-arch=sm_80,native",
            "-mllvm|-mcpu=native",
            "-plugin-opt=mcpu=native",
            "-Wp,-DA,-mllvm,-mcpu=native",
            "-Xopenmp-target|-march=native",
            "--gpu-name|native",
            "-fuse-cuid=random",
        ] {
            assert!(varies(line), "{line}");
        }
        for line in [
            "-DBACKEND=native",
            "-D|BACKEND=native",
            "-DFLAGS=-O2 -march=native -cuid=random",
            "-Wp,-DA,-DBACKEND=native",
            "-record-command-line|clang -D BACKEND=native",
            "-isystem|native",
            "-o|kind=native.o",
            "-fnative-half-type",
        ] {
            assert!(!varies(line), "{line}");
        }
    }
}
