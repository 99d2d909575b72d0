//! Writes the depfile that nvcc makes of the line markers in its preprocessed files.

use std::collections::HashSet;

use bstr::ByteSlice;

use crate::line_marker::LineMarker;

const FIRST_LINE: &str = "# 1 \"";

/// `None` if something only looks like a line marker, as in a raw string. nvcc takes some of those.
pub(super) fn filter(
    target: &[u8],
    source: &[u8],
    preprocessed: &[Vec<u8>],
    lists_system_headers: bool,
    has_phony_targets: bool,
) -> Option<Vec<u8>> {
    let (mut files, mut seen) = (vec![source.to_vec()], HashSet::from([source.to_vec()]));
    for text in preprocessed {
        for start in text.find_iter(FIRST_LINE) {
            let is_line = start == 0 || text[start - 1] == b'\n';
            let marker = LineMarker::parse(text[start..].lines().next().filter(|_| is_line)?)?;
            let is_file = match marker.file {
                [] | [.., b'/'] | [b'<', .., b'>'] => false,
                [b'<', ..] => return None,
                _ => true,
            };
            let is_wanted = is_file && (lists_system_headers || !marker.is_system_header());
            let file = marker.file.replace(r"\\", "/");
            if is_wanted && seen.insert(file.clone()) {
                files.push(file);
            }
        }
    }
    files.iter_mut().for_each(|file| *file = file.replace(" ", r"\ "));
    let mut text = [target, b" : ", &files.join(&b" \\\n    "[..]), b"\n"].concat();
    for file in files.iter().skip(1).filter(|_| has_phony_targets) {
        text.extend([b"\n", &file[..], b":\n"].concat());
    }
    Some(text)
}
