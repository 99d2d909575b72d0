//! Decides whether a pass that was given the checkout's path has the same result in any copy of it.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use bstr::ByteSlice;
use offcc_cache::{Cache, Observations};
use offcc_cc1::Meaning;

use crate::ir::Ir;
use crate::pass::Pass;

/// A program can take these apart as it compiles, so that no trace of the path is left to find.
const GIVE_PATHS: [&str; 4] = ["__FILE__", "__BASE_FILE__", "__builtin_FILE", "source_location"];

/// Whether `ir` is free of the checkout's path. NVPTX names constructors after a hash of the source's.
pub(crate) fn is_absent_from(ir: &Ir, pass: &Pass, cache: &Cache) -> bool {
    let checkout = cache.config().base_dir.as_deref();
    !(pass.is_device() && ir.has_constructors())
        && checkout.is_some_and(|path| !ir.holds(path.as_os_str().as_encoded_bytes()))
}

/// Whether the path `checkout` may have changed the result of `pass` without showing in its IR.
pub(crate) fn may_hide_in_result(
    pass: &Pass,
    checkout: &Path,
    observations: &Observations,
) -> bool {
    let checkout = checkout.as_os_str().as_encoded_bytes();
    let is_mapped_by =
        |meaning| pass.options.values(meaning).any(|map| old_prefix(map) == checkout);
    let macros_are_mapped = is_mapped_by(Meaning::MacroPrefixMap);
    let gives_path =
        |text: &[u8]| !macros_are_mapped && GIVE_PATHS.iter().any(|word| text.contains_str(word));
    let debug_info_is_mapped = is_mapped_by(Meaning::DebugPrefixMap);
    let records_folder = pass.options.iter().any(|(_, tag)| {
        tag.has(Meaning::RecordsFolder)
            && !(tag.has(Meaning::DebugInfoKind) && debug_info_is_mapped)
    });
    // A map of a folder above this checkout leaves a part of the path, which no search would find.
    // That of any other folder outside may be above another checkout.
    let maps_outside = |map: &OsStr| {
        let rest = old_prefix(map).strip_prefix(checkout);
        rest.is_none_or(|rest| !matches!(rest.first(), None | Some(b'/')))
    };
    // A file that spells the checkout's path out means the same folder in a copy. `#line` may spell
    // out another checkout's, which only that one's map would rewrite.
    let has_map = pass.has(Meaning::PrefixMap);
    let uses_paths = |file: &Path| {
        fs::read(file).map_or(true, |text| {
            text.contains_str(checkout) || gives_path(&text) || has_map && has_line_directive(&text)
        })
    };
    // The toolchain's own macros, such as `assert`, pass a path on whole.
    let builtin_folders = Vec::from_iter(pass.options.values(Meaning::BuiltinFolder));
    let is_builtin = |file: &Path| builtin_folders.iter().any(|folder| file.starts_with(folder));
    let mut files = observations.data_files().map(|file| file.path());
    let mut macros = pass.options.values(Meaning::Define);

    records_folder
        || pass.has(Meaning::UsesSourcePath)
        || macros.any(|definition| definition.as_encoded_bytes().contains_str(checkout))
        || pass.options.words().any(|word| gives_path(word.as_encoded_bytes()))
        || pass.options.values(Meaning::PrefixMap).any(maps_outside)
        || files.any(|file| !is_builtin(file) && uses_paths(file))
}

fn has_line_directive(text: &[u8]) -> bool {
    let directives = text.lines().filter_map(|line| line.trim_ascii_start().strip_prefix(b"#"));
    directives
        .map(<[u8]>::trim_ascii_start)
        .any(|it| it.starts_with(b"line") || it.first().is_some_and(u8::is_ascii_digit))
}

/// The `OLD` of `OLD=NEW`.
fn old_prefix(map: &OsStr) -> &[u8] {
    map.as_encoded_bytes().split_str("=").next().unwrap_or_default()
}
