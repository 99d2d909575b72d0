//! Collects what nvcc's steps print. Where several steps give the same warning, it is kept once.

use std::collections::HashMap;
use std::path::Path;

use bstr::ByteSlice;
use offcc_job::{Job, NvccStep, Role, Strategy};

pub struct Diagnostics<'a> {
    private_folder: &'a Path,
    pub text: Vec<u8>,
    /// How often each message has been shown, by source. One step may well repeat itself.
    shown: HashMap<(Option<String>, Vec<u8>), usize>,
}

impl<'a> Diagnostics<'a> {
    pub fn new(private_folder: &'a Path) -> Self {
        Self { private_folder, text: Vec::new(), shown: HashMap::new() }
    }

    pub fn add(&mut self, job: &Job, printed: &[u8], succeeded: bool) {
        let printed = self.without_folders(printed);
        let starts_message = match (&job.strategy, job.subject.role) {
            (Strategy::Nvcc(NvccStep::Cudafe | NvccStep::Cicc), _) if succeeded => starts_paragraph,
            (_, Role::Preprocessor) if succeeded => starts_gcc_message,
            _ => return self.text.extend(printed),
        };
        let mut repeats = HashMap::new();
        for message in split(&printed, starts_message) {
            let repeat = *repeats.entry(message).and_modify(|count| *count += 1).or_insert(1);
            let shown = self.shown.entry((job.subject.source.clone(), message.into())).or_default();
            if repeat > *shown {
                *shown = repeat;
                self.text.extend(message);
            }
        }
    }

    /// Temporaries, which lie one level below the private folder, are named as by `nvcc --keep`.
    fn without_folders(&self, text: &[u8]) -> Vec<u8> {
        let folder = [self.private_folder.as_os_str().as_encoded_bytes(), b"/."].concat();
        let mut parts = text.split_str(&folder);
        let start = parts.next().unwrap_or_default();
        let names = parts.map(|part| part.split_once_str("/").map_or(part, |(_, name)| name));
        Vec::from_iter([start].into_iter().chain(names)).concat()
    }
}

/// `starts_message` gets each line with the one before it.
fn split(text: &[u8], starts_message: fn(&[u8], &[u8]) -> bool) -> Vec<&[u8]> {
    let (mut messages, mut start, mut end, mut previous) = (Vec::new(), 0, 0, None);
    for line in text.lines_with_terminator() {
        if previous.replace(line).is_some_and(|previous| starts_message(previous, line)) {
            messages.push(&text[start..end]);
            start = end;
        }
        end += line.len();
    }
    messages.push(&text[start..]);
    messages
}

/// NVIDIA's front ends put a blank line after each message.
fn starts_paragraph(previous: &[u8], line: &[u8]) -> bool {
    previous == b"\n" && !line.starts_with(b" ") && line != b"\n"
}

/// The chain of includes comes before a message, and its source line and notes after.
fn starts_gcc_message(previous: &[u8], line: &[u8]) -> bool {
    let is_include = |line: &[u8]| {
        line.starts_with(b"In file included from ") || line.trim_ascii().starts_with(b"from ")
    };
    !is_include(previous) && !line.starts_with(b" ") && !line.contains_str(": note: ")
}
