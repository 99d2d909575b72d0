//! Placeholders for the paths that differ between runs: private files and the checkout's root.
//!
//! A placeholder starts and ends with a zero byte, which no argument or path can contain.

use std::borrow::Cow;
use std::path::Path;

use bstr::{ByteSlice, Finder};

use crate::{CacheConfig, Task};

const PRIVATE: &[u8] = b"\0private\0";
pub(crate) const BASE: &[u8] = b"\0base\0";

pub(crate) fn bytes_of(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

/// The placeholders for one task's private files.
pub(crate) struct PathPlaceholders<'a> {
    folder: Finder<'a>,
    /// Each path with its placeholder, the longest path first.
    files: Vec<(&'a [u8], Vec<u8>)>,
}

impl<'a> PathPlaceholders<'a> {
    pub(crate) fn new(task: &'a Task) -> Self {
        let paths = task.inputs.iter().chain(&task.outputs).enumerate();
        let placeholder = |(number, path): (usize, &'a std::path::PathBuf)| {
            let extension = path.extension().unwrap_or_default().display();
            (bytes_of(path), format!("\0file {number}.{extension}\0").into_bytes())
        };
        let mut files: Vec<_> =
            paths.filter(|(_, path)| path.starts_with(&task.private)).map(placeholder).collect();
        files.sort_by_key(|(path, _)| std::cmp::Reverse(path.len()));
        Self { folder: Finder::new(bytes_of(&task.private)), files }
    }

    pub(crate) fn substitute(&self, text: &[u8]) -> Vec<u8> {
        let (mut replaced, mut rest) = (Vec::with_capacity(text.len()), text);
        while let Some(start) = self.folder.find(rest) {
            let file = self.files.iter().find(|(path, _)| rest[start..].starts_with(path));
            let (path, placeholder) = file
                .map_or((self.folder.needle(), PRIVATE), |(path, placeholder)| (path, placeholder));
            replaced.extend([&rest[..start], placeholder].concat());
            rest = &rest[start + path.len()..];
        }
        replaced.extend(rest);
        replaced
    }

    pub(crate) fn expand(&self, text: &[u8]) -> Vec<u8> {
        let mut text = text.replace(PRIVATE, self.folder.needle());
        for (path, placeholder) in &self.files {
            if text.contains(&0) {
                text = text.replace(placeholder, path);
            }
        }
        text
    }

    /// The private files' own names, without their folders.
    pub(crate) fn names(&self) -> Vec<&'a [u8]> {
        let mut files = Vec::from_iter(&self.files);
        files.sort_by_key(|(_, placeholder)| placeholder);
        files.into_iter().filter_map(|(path, _)| path.rsplit_str("/").next()).collect()
    }
}

/// The placeholder for [`CacheConfig::base_dir`].
pub(crate) struct BasePlaceholder(Option<Vec<u8>>);

impl BasePlaceholder {
    pub(crate) fn new(config: &CacheConfig) -> Self {
        Self(config.base_dir.as_deref().map(|folder| bytes_of(folder).to_vec()))
    }

    /// Replaces the base folder at the start of a path, or of a flag's value as in
    /// `-I/base/include`.
    pub(crate) fn substitute<'t>(&self, word: &'t [u8]) -> Cow<'t, [u8]> {
        let Some(base) = &self.0 else { return word.into() };
        let flag = word.find_byte(b'/').unwrap_or(word.len());
        match word[flag..].strip_prefix(&base[..]) {
            Some(rest @ ([] | [b'/' | b'=', ..])) => [&word[..flag], BASE, rest].concat().into(),
            _ => word.into(),
        }
    }

    /// Whether `text` spells out the base folder, perhaps as the start of a longer name.
    ///
    /// Clang's prefix maps compare text, so a map of `/src/app` also rewrites `/src/app-deps`. What
    /// names such a path can therefore give another result in another checkout.
    pub(crate) fn is_spelled_in(&self, text: &[u8]) -> bool {
        self.0.as_ref().is_some_and(|base| text.contains_str(base))
    }

    /// What follows the base folder's text in `path`, which need not be a slash.
    pub(crate) fn rest_of<'t>(&self, path: &'t [u8]) -> Option<&'t [u8]> {
        path.strip_prefix(&self.0.as_ref()?[..])
    }

    /// Replaces the base folder's text at the start of `path`. Returns whether it was the start of a
    /// longer name, so that the result is valid only in this checkout.
    pub(crate) fn substitute_text(&self, path: &mut Vec<u8>) -> bool {
        let Some(rest) = self.rest_of(path) else { return false };
        let is_longer_name = !matches!(rest, [] | [b'/', ..]);
        *path = [BASE, rest].concat();
        is_longer_name
    }

    /// Replaces the base folder in each absolute path of a list that white space separates.
    pub(crate) fn substitute_in_list(&self, list: &[u8]) -> Vec<u8> {
        let words = list.split_inclusive(u8::is_ascii_whitespace);
        let placeholder = |word| {
            if <[u8]>::starts_with(word, b"/") { self.substitute(word) } else { word.into() }
        };
        words.map(placeholder).collect::<Vec<_>>().concat()
    }

    pub(crate) fn expand<'t>(&self, text: &'t [u8]) -> Cow<'t, [u8]> {
        match &self.0 {
            Some(base) if text.contains(&0) => text.replace(BASE, base).into(),
            _ => text.into(),
        }
    }
}

/// Shows placeholders as `<base>` or `<file 0.o>`, for messages.
pub(crate) fn readable(text: &[u8]) -> String {
    let parts = text.split(|&byte| byte == 0).map(String::from_utf8_lossy).enumerate();
    parts.map(|(at, part)| if at % 2 == 1 { format!("<{part}>") } else { part.into() }).collect()
}
