//! Shortens a command that is too long for the operating system.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// A short command line that expands to `args`. `save` writes one response file, and returns its
/// path. Such a file cannot hold an empty argument, so those stay on the line between the files.
pub fn move_to_response_files(
    args: &[impl AsRef<OsStr>],
    mut save: impl FnMut(&[u8]) -> io::Result<PathBuf>,
) -> io::Result<Vec<OsString>> {
    let mut short = Vec::new();
    for (at, chunk) in args.split(|arg| arg.as_ref().is_empty()).enumerate() {
        if at > 0 {
            short.push(OsString::new());
        }
        if !chunk.is_empty() {
            let path = save(&response_file_text(chunk))?;
            short.push(OsString::from_iter(["@".as_ref(), path.as_os_str()]));
        }
    }
    Ok(short)
}

/// The contents of a response file that expands to `args`.
fn response_file_text(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<u8> {
    let mut text = Vec::new();
    for arg in args {
        text.push(b'"');
        for &byte in arg.as_ref().as_bytes() {
            if matches!(byte, b'"' | b'\\') {
                text.push(b'\\');
            }
            text.push(byte);
        }
        text.extend(b"\"\n");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_arguments_stay_between_the_files() {
        let save = |text: &[u8]| Ok(str::from_utf8(text).unwrap().replace(['"', '\n'], "").into());
        let short = move_to_response_files(&["", "a", "b", "", "", "c", ""], save).unwrap();
        assert_eq!(short, ["", "@ab", "", "", "@c", ""]);
    }
}
