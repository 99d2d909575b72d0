//! The synthetic source, from which a preamble is precompiled.
//!
//! A pass needs its text again: without it, Clang prints no include stack for the headers.

use std::ffi::OsString;
use std::path::Path;
use std::{fs, io};

use super::audit;
use super::prefix::Prefix;
use crate::pass::Pass;

/// What a precompiled header calls it. No real file can have this name.
pub(super) const STORED_NAME: &str = "/dev/null/offcc-preamble.h";

/// Writes the text where [`flags_to_load`] expects it for the precompiled header `file`, and
/// returns it.
pub(super) fn write_beside(file: &Path, prefix: &Prefix, pass: &Pass) -> io::Result<Vec<u8>> {
    let text = [prefix.closed_text(), prefix.undef_lines(), audit::epilogue(pass).into()].concat();
    fs::write(file.with_extension("h"), &text)?;
    Ok(text)
}

pub(super) fn flags_to_load(file: &Path) -> [OsString; 4] {
    let mut remapping = OsString::from(format!("{STORED_NAME};"));
    remapping.push(file.with_extension("h"));
    ["-include-pch".into(), file.into(), "-remap-file".into(), remapping]
}
