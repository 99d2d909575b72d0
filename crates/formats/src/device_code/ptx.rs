//! Just enough PTX parsing to find the target and the kernels.

use std::iter;

use memchr::{memchr, memmem};

/// The architecture in the `.target` directive, which follows `.version` at the start of all PTX.
pub(super) fn target(text: &[u8]) -> Option<&[u8]> {
    let mut words = words(text);
    let is_ptx = words.next()? == b".version" && words.nth(1)? == b".target";
    words.take(4).find(|word| is_ptx && word.starts_with(b"sm_"))
}

/// The kernels that are defined, not just declared.
pub(super) fn kernels(text: &[u8]) -> Vec<&[u8]> {
    let (mut kernels, mut before) = (Vec::new(), [&b""[..]; 2]);
    for word in words(text) {
        if before[1] == b".entry" && before[0] != b".extern" {
            kernels.push(word);
        }
        before = [before[1], word];
    }
    kernels
}

/// Names, numbers and directives, outside comments and strings.
fn words(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"._$%".contains(byte);
    iter::from_fn(move || {
        loop {
            let skipped = match text {
                [b'/', b'/', ..] => memchr(b'\n', text)?,
                [b'/', b'*', rest @ ..] => memmem::find(rest, b"*/")? + 4,
                [b'"', rest @ ..] => memchr(b'"', rest)? + 2,
                [first, ..] if in_word(first) => break,
                [0, ..] | [] => return None,
                _ => 1,
            };
            text = &text[skipped..];
        }
        text.split_off(..text.iter().take_while(|byte| in_word(byte)).count())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_strings_and_declarations_are_not_kernels() {
        let text = b"\xef\xbb\xbf// .target sm_1\r\n.version 8.0\r\n.target debug, sm_90a\r\n\
            /* .entry no */ .file 1 \"a .entry no\"\n.extern .entry elsewhere();\n\
            .weak .entry $k_1(.param .u32 n) {}";
        assert_eq!(target(text), Some(&b"sm_90a"[..]));
        assert_eq!(kernels(text), [b"$k_1"]);
        assert_eq!(target(b"words about .version 8.0 .target sm_80"), None);
    }
}
