//! Commands as text that a POSIX shell reads back unchanged.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use crate::{Artifact, ArtifactId, Plan};

/// One command in the style of `clang -###`: each word quoted, with a final newline.
fn shell_line(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<u8> {
    line(words, |_| false)
}

/// The same in the style of `clang -v`, which CMake reads: plain arguments have no quotes.
pub fn verbose_line(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<u8> {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"+,-./:=@_".contains(byte);
    line(words, |word| !word.is_empty() && word.iter().all(is_plain))
}

fn line(
    words: impl IntoIterator<Item = impl AsRef<OsStr>>,
    stays_bare: impl Fn(&[u8]) -> bool,
) -> Vec<u8> {
    let mut line = Vec::new();
    for (position, word) in words.into_iter().enumerate() {
        let word = word.as_ref().as_encoded_bytes();
        line.push(b' ');
        if position > 0 && stays_bare(word) {
            line.extend(word);
            continue;
        }
        line.push(b'"');
        for &byte in word {
            match byte {
                b'"' | b'\\' | b'$' | b'`' => line.extend([b'\\', byte]),
                // Interactive shells expand `!` inside double quotes, and keep a backslash there.
                b'!' => line.extend(b"\"'!'\""),
                _ => line.push(byte),
            }
        }
        line.push(b'"');
    }
    line.push(b'\n');
    line
}

impl Plan {
    /// The jobs, one to a line. The path of each temporary starts with `temporary_prefix`.
    pub fn script(&self, temporary_prefix: &OsStr) -> Vec<u8> {
        let path = |id: ArtifactId, _| match self.artifact(id) {
            Artifact::Input(path) | Artifact::Output(path) | Artifact::OutputInPlace(path) => {
                path.clone()
            }
            Artifact::Temporary { name } | Artifact::Generated { name, .. } => {
                PathBuf::from(OsString::from_iter([temporary_prefix, name]))
            }
            Artifact::Stdin | Artifact::Stdout => PathBuf::from("-"),
        };
        let lines = self.jobs().iter().flat_map(|job| {
            let args = job.command.args.iter().map(|arg| arg.resolve(&path));
            shell_line([job.command.program.clone().into()].into_iter().chain(args))
        });
        lines.collect()
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;
    use std::process::Command;

    use super::*;

    #[test]
    fn a_shell_reads_every_word_back() {
        let word = OsStr::from_bytes(b"a b\"c\\d$e`f`!g'h\ni\xff");
        let words = ["printf".as_ref(), "%s|".as_ref(), word, "".as_ref(), "-a=/b".as_ref()];
        for line in [shell_line(words), verbose_line(words)] {
            let output = Command::new("sh").arg("-c").arg(OsStr::from_bytes(&line)).output();
            assert_eq!(output.unwrap().stdout, [word.as_bytes(), b"||-a=/b|"].concat());
        }
    }
}
