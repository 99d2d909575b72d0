//! Reads the directives with which a file starts, up to the first thing that could affect them.

use bstr::ByteSlice;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Include {
    pub(super) name: Vec<u8>,
    pub(super) is_quoted: bool,
    pub(super) line: usize,
    /// The macros defined since the previous include, such as `NDEBUG` or `LEVEL 2`.
    pub(super) defines: Vec<Vec<u8>>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Leading {
    pub(super) is_once: bool,
    /// The macro of `#ifndef X` and `#define X`, which is defined before the includes are read.
    pub(super) guard: Option<Vec<u8>>,
    pub(super) includes: Vec<Include>,
}

pub(super) fn scan(text: &[u8]) -> Leading {
    let mut rest = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let (mut leading, mut defines) = (Leading::default(), Vec::new());
    while let Some((directive, operand)) = next_directive(&mut rest) {
        match (directive, operand) {
            (b"pragma", b"once") => leading.is_once = true,
            (b"include", [b'"', name @ .., b'"'] | [b'<', name @ .., b'>']) if is_plain(name) => {
                let before = &text[..text.len() - rest.len()];
                let breaks = before.iter().filter(|byte| matches!(byte, b'\r' | b'\n')).count();
                let line = 1 + breaks - before.find_iter("\r\n").count();
                leading.includes.push(Include {
                    name: name.into(),
                    is_quoted: operand[0] == b'"',
                    line,
                    defines: std::mem::take(&mut defines),
                });
            }
            (b"define", body) if is_simple_definition(body) => defines.push(body.into()),
            (b"ifndef", name) if leading.guard.is_none() && leading.includes.is_empty() => {
                match next_directive(&mut rest) {
                    Some((b"define", body))
                        if body.fields_with(char::is_whitespace).next() == Some(name)
                            && can_be_guard(name) =>
                    {
                        leading.guard = Some(name.into());
                    }
                    _ => break,
                }
            }
            _ => break,
        }
    }
    leading
}

/// Whether `name` means the same in quotes and in angle brackets, and holds no comment.
pub(super) fn is_plain(name: &[u8]) -> bool {
    !name.is_empty() && name.find_byteset(b"\"<>\\?*;\n\r\0").is_none()
}

/// Whether a `#define` has only a name, or a name and an integer. Such a macro expands to no code
/// and to no other macro.
fn is_simple_definition(definition: &[u8]) -> bool {
    let is_in_name = |it: char| it.is_ascii_alphanumeric() || it == '_';
    let value = definition.trim_start_with(is_in_name);
    value.len() < definition.len() && value.trim_ascii_start().iter().all(u8::is_ascii_digit)
}

/// Rules out names that may be predefined, such as `__HIP__`, for which the `#ifndef` would be
/// false.
fn can_be_guard(name: &[u8]) -> bool {
    let trimmed = name.trim_end_with(|it| it == '_');
    let ends_like_a_guard = ["_H", "_HH", "_HPP", "_HXX", "_CUH", "_INCLUDED"]
        .iter()
        .any(|end| trimmed.ends_with_str(end));
    ends_like_a_guard || !name.starts_with(b"_") && name.iter().any(u8::is_ascii_uppercase)
}

/// The next directive and its operand. `None` at code, and at line continuations, which are not
/// followed.
fn next_directive<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    loop {
        *rest = rest.trim_ascii_start();
        if let Some(comment) = rest.strip_prefix(b"/*") {
            let (inside, after) = comment.split_once_str("*/")?;
            // A line continuation between `*` and `/` could end the comment earlier.
            if inside.contains_str("*\\") {
                return None;
            }
            *rest = after;
            continue;
        }
        let line;
        (line, *rest) = rest.split_at(rest.find_byteset(b"\r\n").unwrap_or(rest.len()));
        let line = line.trim_ascii_end();
        if line.ends_with(b"\\") || line.ends_with(b"??/") {
            return None;
        }
        if !line.starts_with(b"//") {
            let line = without_comment(line.strip_prefix(b"#")?)?.trim_ascii();
            let (directive, operand) =
                line.split_at(line.iter().take_while(|it| it.is_ascii_lowercase()).count());
            return Some((directive, operand.trim_ascii_start()));
        }
    }
}

/// Strips a trailing comment. `None` if a `/* */` comment does not end exactly where the line does.
fn without_comment(line: &[u8]) -> Option<&[u8]> {
    let Some(start) = ["//", "/*"].iter().filter_map(|opening| line.find(opening)).min() else {
        return Some(line);
    };
    let comment = &line[start..];
    (comment.starts_with(b"//") || comment[2..].find("*/") == Some(comment.len().checked_sub(4)?))
        .then_some(&line[..start])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(text: &str, expected: &[&str]) {
        let includes = scan(text.as_bytes()).includes;
        assert_eq!(Vec::from_iter(includes.iter().map(|it| it.name.as_bstr())), expected);
    }

    #[test]
    fn comments_guards_and_windows_files_are_passed_over() {
        check(
            "\u{feff}/* a\r\n */ // b\r\n#pragma once\r\n # include <a>\r\n#include\"b\" /* c */\r\n",
            &["a", "b"],
        );
        check("#ifndef A_H\n#define A_H 1\n#include <a> // b\nint x;\n#include <b>\n", &["a"]);
    }

    #[test]
    fn whatever_could_change_an_include_ends_the_run() {
        check("#include <a>\n#define B C\n#include <b>\n", &["a"]);
        check("#define A(b)\n#include <a>\n", &[]);
        check("#define A \"//\"\n#include <a>\n", &[]);
        check("#ifndef __HIP__\n#define __HIP__\n#include <a>\n", &[]);
        check("#ifndef A\n#include <a>\n", &[]);
        check("#include NAME\n#include <a>\n", &[]);
    }

    #[test]
    fn definitions_belong_to_the_next_include() {
        let text = b"#define A\n#define B\t20 // c\n#include <a>\n#include <b>\n#define C\n";
        let defines = Vec::from_iter(scan(text).includes.into_iter().map(|it| it.defines));
        assert_eq!(defines, [vec![b"A".to_vec(), b"B\t20".to_vec()], vec![]]);
    }

    #[test]
    fn an_include_in_a_comment_is_none() {
        check("// a \\\n#include <a>\n", &[]);
        check("#include <a> /* b\n#include <b>\n*/\n", &[]);
        check("/*/\n#include <a>\n*/\n#include <b>\n", &["b"]);
    }
}
