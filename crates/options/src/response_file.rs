//! `@file` arguments, read the way LLVM's tools read them on Unix.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, mem};

use anyhow::{Context, Result, bail, ensure};

const DEEPEST_NESTING: usize = 256;
/// Stops a few small files that each name the next many times from filling the memory.
const MOST_ARGUMENTS: usize = 1 << 22;

/// Replaces each `@file` with the arguments in the file. As with Clang, nested names are relative
/// to the working folder, and an argument that names no file stays as it is.
pub fn expand_response_files(args: &[OsString]) -> Result<Vec<OsString>> {
    let mut expansion = Expansion::default();
    expansion.add(args.to_vec())?;
    Ok(expansion.args)
}

#[derive(Default)]
struct Expansion {
    args: Vec<OsString>,
    seen: usize,
    /// Device and inode numbers of the files being read.
    open: Vec<(u64, u64)>,
}

impl Expansion {
    fn add(&mut self, args: Vec<OsString>) -> Result<()> {
        self.seen += args.len();
        ensure!(
            self.seen <= MOST_ARGUMENTS,
            "response files expand to more than {MOST_ARGUMENTS} arguments"
        );
        for arg in args {
            match arg.as_bytes().strip_prefix(b"@") {
                Some(name) if self.add_file(Path::new(OsStr::from_bytes(name)))? => {}
                _ => self.args.push(arg),
            }
        }
        Ok(())
    }

    /// Returns whether the file exists.
    fn add_file(&mut self, path: &Path) -> Result<bool> {
        let cannot_read = || format!("cannot read response file '{}'", path.display());
        let metadata = match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            other => other.with_context(cannot_read)?,
        };
        let identity = (metadata.dev(), metadata.ino());
        if self.open.contains(&identity) {
            bail!("recursive expansion of: '{}'", path.display());
        }
        ensure!(
            self.open.len() < DEEPEST_NESTING,
            "response files nest more than {DEEPEST_NESTING} deep at '{}'",
            path.display()
        );
        let bytes = fs::read(path).with_context(cannot_read)?;
        let words = match encoding_rs::Encoding::for_bom(&bytes) {
            Some((encoding, mark)) if encoding == encoding_rs::UTF_8 => split(&bytes[mark..]),
            Some((encoding, _)) => split(encoding.decode(&bytes).0.as_bytes()),
            None => split(&bytes),
        };
        self.open.push(identity);
        self.add(words)?;
        self.open.pop();
        Ok(true)
    }
}

/// A backslash escapes the next byte, also inside either kind of quotes.
pub(crate) fn split(text: &[u8]) -> Vec<OsString> {
    let mut words = Vec::new();
    let mut word = Vec::new();
    let mut quote = None;
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'\\', _) => word.push(bytes.next().unwrap_or(byte)),
            (b'"' | b'\'', None) => quote = Some(byte),
            _ if quote == Some(byte) => quote = None,
            (b' ' | b'\t' | b'\r' | b'\n', None) => words.push(mem::take(&mut word)),
            _ => word.push(byte),
        }
    }
    words.push(word);
    // Arguments are C strings to Clang, so each ends at its first NUL.
    let before_nul = |word: Vec<u8>| word.into_iter().take_while(|&byte| byte != 0).collect();
    words
        .into_iter()
        .filter(|word| !word.is_empty())
        .map(before_nul)
        .map(OsString::from_vec)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_escapes_and_line_ends() {
        let words = split(b"-DA='x y' \"a b\".cu\r\n-Ic\\ d\t'it\\'s'\n");
        assert_eq!(words, ["-DA=x y", "a b.cu", "-Ic d", "it's"]);
    }

    #[test]
    fn the_files_that_offcc_writes_read_back() {
        let args = [OsStr::from_bytes(b"a \"b\" \\ 'c'\n\xff"), OsStr::new("-o")];
        let mut read_back = Vec::new();
        let save = |text: &[u8]| {
            read_back = split(text);
            Ok("file".into())
        };
        offcc_job::move_to_response_files(&args, save).unwrap();
        assert_eq!(read_back, args);
    }
}
