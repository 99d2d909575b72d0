//! Commands as text that a POSIX shell reads back unchanged.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use crate::{Artifact, ArtifactId, Plan};

/// One command in the style of `clang -###`: each word quoted, with a final newline.
pub fn shell_line(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<u8> {
    let mut line = Vec::new();
    for word in words {
        line.extend(b" \"");
        for &byte in word.as_ref().as_encoded_bytes() {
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
            let args = job.args.iter().map(|arg| arg.resolve(&path));
            shell_line([job.program.clone().into()].into_iter().chain(args))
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
        let line = shell_line([OsStr::new("printf"), OsStr::new("%s"), word]);
        let output = Command::new("sh").arg("-c").arg(OsStr::from_bytes(&line)).output().unwrap();
        assert_eq!(output.stdout, word.as_bytes());
    }
}
