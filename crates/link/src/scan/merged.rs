//! Splits the bitcode files that a plain `ld -r` concatenated in one section.

use offcc_formats::bitcode::is_bitcode;

/// Returns `bytes` whole unless they are several bitcode files in a row.
pub(super) fn split(mut bytes: &[u8]) -> Vec<&[u8]> {
    let mut files = Vec::new();
    while let Some((file, rest)) = end_of_bitcode(bytes).and_then(|end| bytes.split_at_checked(end))
        && is_bitcode(rest)
    {
        files.push(file);
        bytes = rest;
    }
    files.push(bytes);
    files
}

/// After the magic come blocks, each with a word whose low bits are 01, and its length in words.
fn end_of_bitcode(bytes: &[u8]) -> Option<usize> {
    let word = |at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize);
    let mut end = is_bitcode(bytes).then_some(4)?;
    while word(end)? & 0b11 == 1 {
        end += 8 + 4 * word(end + 4)?;
    }
    Some(end)
}
