//! The synthetic source, from which a preamble is precompiled.
//!
//! A pass needs its text again: without it, Clang prints no include stack for the headers.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::{fs, io};

use super::prefix::Prefix;
use super::{audit, debug_info};
use crate::pass::Pass;

/// What a precompiled header calls it. No real file can have this name.
pub(super) const STORED_NAME: &str = "/dev/null/offcc-preamble.h";
/// The same for [`debug_info::va_list_text`].
pub(super) const VA_LIST_NAME: &str = "/dev/null/offcc-va-list.h";

/// Writes the text where [`flags_to_load`] expects it for the precompiled header `file`, and
/// returns it.
pub(super) fn write_beside(file: &Path, prefix: &Prefix, pass: &Pass) -> io::Result<Vec<u8>> {
    let text = [prefix.closed_text(), prefix.undef_lines(), audit::epilogue(pass).into()].concat();
    fs::write(file.with_extension("h"), &text)?;
    if pass.has_full_debug_info() {
        fs::write(file.with_extension("va.h"), debug_info::va_list_text())?;
    }
    Ok(text)
}

pub(super) fn flags_to_load(file: &Path, needs_va_list: bool) -> Vec<OsString> {
    let remapping = |name: &str, extension| {
        let text = file.with_extension(extension);
        ["-remap-file".into(), [name.as_ref(), text.as_os_str()].join(OsStr::new(";"))]
    };
    let mut flags = vec!["-include-pch".into(), file.into()];
    flags.extend(remapping(STORED_NAME, "h"));
    if needs_va_list {
        flags.extend(["-include".into(), VA_LIST_NAME.into()]);
        flags.extend(remapping(VA_LIST_NAME, "va.h"));
    }
    flags
}
