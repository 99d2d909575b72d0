//! Finds the flags in an option file, or in a variable such as `NVCC_APPEND_FLAGS`.
//!
//! nvcc reads these itself for the listing, so the words only have to show which flags are there.

use std::fs;
use std::path::Path;

/// `None` unless it is a regular file. A pipe can be read only once, and nvcc must be the reader.
pub(super) fn read(path: &Path) -> Option<Vec<Vec<u8>>> {
    path.is_file().then(|| fs::read(path).ok()).flatten().map(|text| split(&text))
}

/// Backslashes and single quotes stay in their words, to show that nvcc may read those otherwise.
pub(super) fn split(text: &[u8]) -> Vec<Vec<u8>> {
    let (mut words, mut word, mut is_quoted) = (Vec::new(), None::<Vec<u8>>, false);
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => {
                word.get_or_insert_default();
                is_quoted = !is_quoted;
            }
            b'\\' => word.get_or_insert_default().extend([byte].into_iter().chain(bytes.next())),
            _ if byte.is_ascii_whitespace() && !is_quoted => words.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    words.extend(word);
    words
}
