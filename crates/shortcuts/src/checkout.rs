//! Decides whether a pass that was given the checkout's path has the same result in any copy of it.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use bstr::ByteSlice;
use offcc_cache::Observations;
use offcc_cc1::Meaning;

use crate::pass::Pass;

/// A program can take these apart as it compiles, so that no trace of the path is left to find.
const GIVE_PATHS: [&str; 4] = ["__FILE__", "__BASE_FILE__", "__builtin_FILE", "source_location"];

/// Whether the path `checkout` may have changed the result of `pass` without showing in its IR.
pub(crate) fn may_hide_in_result(
    pass: &Pass,
    checkout: &Path,
    observations: &Observations,
) -> bool {
    let checkout = checkout.as_os_str().as_encoded_bytes();
    let gives_path = |text: &[u8]| GIVE_PATHS.iter().any(|word| text.contains_str(word));
    // A map of a folder above the checkout leaves a part of the path, which no search would find.
    let shortens_checkout = |map: &OsStr| {
        let old = map.as_encoded_bytes().split_str("=").next().unwrap_or_default();
        old != checkout && checkout.starts_with(old)
    };
    // A file that spells the checkout's path out means the same folder in a copy.
    let uses_paths = |file: &Path| {
        fs::read(file).map_or(true, |text| text.contains_str(checkout) || gives_path(&text))
    };
    // The toolchain's own macros, such as `assert`, pass a path on whole.
    let builtin_folders = Vec::from_iter(pass.options.values(Meaning::BuiltinFolder));
    let is_builtin = |file: &Path| builtin_folders.iter().any(|folder| file.starts_with(folder));
    let mut files = observations.data_files().map(|file| file.path());
    let mut macros = pass.options.values(Meaning::Define);

    pass.uses_source_path()
        || macros.any(|definition| definition.as_encoded_bytes().contains_str(checkout))
        || pass.options.words().any(|word| gives_path(word.as_encoded_bytes()))
        || pass.options.values(Meaning::PrefixMap).any(shortens_checkout)
        || files.any(|file| !is_builtin(file) && uses_paths(file))
}
