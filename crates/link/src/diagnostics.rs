//! Rewrites the device linkers' messages to name the user's files and demangled symbols.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Error, anyhow};

use crate::plan::Extracted;
use crate::scan::{Inputs, Object, Symbol, demangled};
use crate::select::{Group, list};

/// The text before and after the symbol in the errors of nvlink, lld and GNU ld.
const UNDEFINED: [(&str, char); 5] = [
    ("Undefined reference to '", '\''),
    ("undefined symbol: ", '\n'),
    ("undefined hidden symbol: ", '\n'),
    ("undefined protected symbol: ", '\n'),
    ("undefined reference to `", '\''),
];

/// `text` with the name of its origin in place of each extracted file's path.
pub(crate) fn with_origins(text: &[u8], extracted: &[Extracted]) -> Vec<u8> {
    if text.is_empty() {
        return Vec::new();
    }
    let origins = extracted
        .iter()
        .filter_map(|it| Some((it.path.as_os_str().as_bytes(), it.origin.as_ref()?)));
    let origins: HashMap<_, _> = origins.collect();
    let mut result = Vec::new();
    for word in text.split_inclusive(|byte| b" '\n".contains(byte)) {
        // Look for the longest path that starts the word, as in `a.o:12:` or `a.o,`.
        let can_end_path = |&end: &usize| word.get(end).is_none_or(|it| b" '\n:,".contains(it));
        let mut ends = (1..=word.len()).rev().filter(can_end_path);
        match ends.find_map(|end| Some((origins.get(&word[..end])?, end))) {
            Some((origin, end)) => result.extend([origin.as_bytes(), &word[end..]].concat()),
            None => result.extend(word),
        }
    }
    result
}

/// The error for the first undefined symbol that a failed device link of `group` printed.
pub(crate) fn undefined_symbol(stderr: &[u8], group: &Group, inputs: &Inputs) -> Option<Error> {
    let stderr = String::from_utf8_lossy(stderr);
    let printed =
        UNDEFINED.iter().find_map(|(start, end)| stderr.split(start).nth(1)?.split(*end).next())?;
    let name = demangled(printed);
    // The linker's demangler may put spaces in other places than ours.
    let is_reported = |symbol: &Symbol| {
        demangled(&String::from_utf8_lossy(symbol.name)).replace(' ', "") == name.replace(' ', "")
    };
    let mut message = format!("undefined device symbol '{name}' for {}", group.target);
    let mut symbols = group
        .device_files
        .iter()
        .flat_map(|(object, device_file)| device_file.symbols().iter().map(move |it| (object, it)));
    if let Some((object, symbol)) =
        symbols.find(|(_, symbol)| !symbol.defined && is_reported(symbol))
    {
        message += &format!(", used by '{}'", object.name);
        message.extend(
            inputs.objects.iter().find_map(|object| defined_elsewhere(object, symbol.name)),
        );
    }
    Some(anyhow!(message))
}

fn defined_elsewhere(object: &Object, name: &[u8]) -> Option<String> {
    let defining = object.device_files().iter().filter(|device_file| {
        device_file.symbols().iter().any(|symbol| symbol.is_exported() && symbol.name == name)
    });
    let targets = list(defining.map(|device_file| &device_file.target));
    (!targets.is_empty()).then(|| format!("; '{}' defines it only for {targets}", object.name))
}
