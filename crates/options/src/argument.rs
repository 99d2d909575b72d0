//! Groups the words of a command line into flags with their values.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, ensure};

use crate::table::{Meaning, Shape, Table};

/// A flag with its values, or a file.
#[derive(Clone, Debug)]
pub(crate) struct Argument {
    pub(crate) meaning: Meaning,
    /// As the user wrote them.
    pub(crate) words: Vec<OsString>,
    /// How many bytes of the first word name the flag.
    name_length: usize,
}

impl Argument {
    pub(crate) fn name(&self) -> &OsStr {
        OsStr::from_bytes(&self.words[0].as_bytes()[..self.name_length])
    }

    /// The rest of the first word.
    pub(crate) fn joined(&self) -> &OsStr {
        OsStr::from_bytes(&self.words[0].as_bytes()[self.name_length..])
    }

    /// The next word if the flag took it, else the rest of the first.
    pub(crate) fn value(&self) -> &OsStr {
        self.words.get(1).map_or(self.joined(), OsString::as_os_str)
    }

    /// The value as a comma-separated list.
    pub(crate) fn list(&self) -> impl Iterator<Item = &OsStr> {
        let items = self.value().as_bytes().split(|&byte| byte == b',');
        items.filter(|item| !item.is_empty()).map(OsStr::from_bytes)
    }

    /// What `-Wl,` or `-Xlinker` hands to the linker.
    pub(crate) fn linker_values(&self) -> Vec<&OsStr> {
        if self.name() == "-Wl," { self.list().collect() } else { vec![self.value()] }
    }

    /// Parses `word` alone, as for the value of `-Xarch_device`. It never takes a value from the
    /// next word.
    pub(crate) fn single(table: &Table, word: &OsStr) -> Self {
        let (name_length, _, meaning) = classify(table, word);
        Self { meaning, words: vec![word.to_owned()], name_length }
    }
}

/// Fails if a flag's value is missing.
pub(crate) fn group(table: &Table, words: &[OsString]) -> Result<Vec<Argument>> {
    let mut arguments = Vec::new();
    let mut rest = words;
    let mut only_files = false;
    while let Some(first) = rest.first() {
        let (name_length, shape, meaning) =
            if only_files { (0, Shape::Joined, Meaning::File) } else { classify(table, first) };
        let values = match shape {
            Shape::Flag | Shape::Joined => 0,
            Shape::Separate(count) => count,
            Shape::JoinedOrSeparate => usize::from(name_length == first.len()),
            Shape::JoinedAndSeparate => 1,
        };
        ensure!(
            values < rest.len(),
            "argument to '{}' is missing (expected {values} value{})",
            first.display(),
            if values == 1 { "" } else { "s" },
        );
        let (words, later) = rest.split_at(values + 1);
        arguments.push(Argument { meaning, words: words.to_vec(), name_length });
        only_files |= meaning == Meaning::RestAreFiles;
        rest = later;
    }
    Ok(arguments)
}

/// The length of the flag's name in `word`, and its shape and meaning. An unknown flag is one word.
fn classify(table: &Table, word: &OsStr) -> (usize, Shape, Meaning) {
    match word.as_bytes() {
        // Clang ignores empty arguments.
        [] => (0, Shape::Flag, Meaning::Setting),
        flag @ [b'-', _, ..] => table.find(flag).unwrap_or((0, Shape::Flag, Meaning::Setting)),
        _ => (0, Shape::Joined, Meaning::File),
    }
}
