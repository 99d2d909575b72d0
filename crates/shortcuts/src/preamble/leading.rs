//! Reads the directives with which a file starts, up to the first thing that could affect them.

use bstr::ByteSlice;

use super::words;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Include {
    pub(super) name: Vec<u8>,
    pub(super) is_quoted: bool,
    pub(super) line: usize,
    /// The other directives since the previous include, such as `#define LEVEL 2` or `#else`.
    pub(super) directives_before: Vec<Vec<u8>>,
    /// How many conditionals it lies in, not counting the include guard.
    pub(super) open_conditionals: usize,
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
    let (mut leading, mut directives, mut open_conditionals) = (Leading::default(), Vec::new(), 0);
    let (mut line, mut counted) = (1, 0);
    while let Some((directive, operand)) = next_directive(&mut rest) {
        let is_first = leading.guard.is_none() && leading.includes.is_empty();
        let mut copy = |operand| directives.push([b"#", directive, b" ", operand].concat());
        match (directive, operand) {
            (b"pragma", b"once") if open_conditionals == 0 => leading.is_once = true,
            (b"include", [b'"', name @ .., b'"'] | [b'<', name @ .., b'>']) if is_plain(name) => {
                let end = text.len() - rest.len();
                line += count_line_breaks(&text[counted..end]);
                counted = end;
                leading.includes.push(Include {
                    name: name.into(),
                    is_quoted: operand[0] == b'"',
                    line,
                    directives_before: std::mem::take(&mut directives),
                    open_conditionals,
                });
            }
            (b"ifndef", name) if is_first && open_conditionals == 0 && is_guard(name, rest) => {
                leading.guard = Some(name.into());
                next_directive(&mut rest);
            }
            // A quoted name would be looked for beside another file.
            (b"if" | b"elif", _) if operand.contains(&b'"') => break,
            (b"if" | b"ifdef" | b"ifndef", _) => {
                open_conditionals += 1;
                copy(operand);
            }
            (b"elif" | b"else", _) if open_conditionals > 0 => copy(operand),
            (b"endif", _) if open_conditionals > 0 => {
                open_conditionals -= 1;
                copy(operand);
            }
            (b"define" | b"undef", _) => copy(operand),
            (b"error", _) => copy(b""),
            _ => break,
        }
    }
    leading
}

fn count_line_breaks(text: &[u8]) -> usize {
    text.iter().filter(|byte| matches!(byte, b'\r' | b'\n')).count()
        - text.find_iter("\r\n").count()
}

/// Whether `name` means the same in quotes and in angle brackets, and holds no comment.
pub(super) fn is_plain(name: &[u8]) -> bool {
    !name.is_empty() && name.find_byteset(b"\"<>\\?*;\n\r\0").is_none()
}

/// Whether `#ifndef name`, which `rest` follows, starts an include guard. One that ends right after
/// its `#define` only gives the macro a default.
fn is_guard(name: &[u8], mut rest: &[u8]) -> bool {
    let Some((b"define", body)) = next_directive(&mut rest) else { return false };
    body.fields_with(char::is_whitespace).next() == Some(name)
        && !matches!(next_directive(&mut rest), Some((b"endif" | b"else" | b"elif", _)))
        && can_be_guard(name)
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
            let whole = line.strip_prefix(b"#")?.trim_ascii();
            let line = without_comment(whole)?.trim_ascii();
            let (directive, operand) =
                line.split_at(line.iter().take_while(|it| words::is_in_word(it)).count());
            // What looks like a comment may be a part of a literal.
            let may_be_in_literal = line != whole && operand.find_byteset(b"\"'").is_some();
            if may_be_in_literal && directive != b"include" {
                return None;
            }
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
    fn whatever_cannot_be_copied_ends_the_run() {
        check("#include <a>\n#pragma pack(1)\n#include <b>\n", &["a"]);
        check("#define A \"//\" /*\n#include <a>\n*/\n", &[]);
        check("#if __has_include(\"b\")\n#include <a>\n", &[]);
        check("#ifndef A_H\n#define A_H\n#include <a>\n#endif\n#include <b>\n", &["a"]);
        check("#if A\n#pragma once\n#endif\n#include <a>\n", &[]);
        check("#include NAME\n#include <a>\n", &[]);
    }

    #[test]
    fn other_directives_belong_to_the_next_include() {
        let text = "#ifndef A\r\n#define A\t(4) // c\r\n#endif\r\n#include <a>\r\n\
            #if B > 1\n#include <b>\n#else\n#error it's old\n#endif\n#include <c>\n#define C\n";
        let summary = |it: Include| {
            format!(
                "{} {} {}",
                it.line,
                it.open_conditionals,
                it.directives_before.concat().as_bstr()
            )
        };
        assert_eq!(
            Vec::from_iter(scan(text.as_bytes()).includes.into_iter().map(summary)),
            ["4 0 #ifndef A#define A\t(4)#endif ", "6 1 #if B > 1", "10 0 #else #error #endif "]
        );
    }

    #[test]
    fn an_include_in_a_comment_is_none() {
        check("// a \\\n#include <a>\n", &[]);
        check("#include <a> /* b\n#include <b>\n*/\n", &[]);
        check("/*/\n#include <a>\n*/\n#include <b>\n", &["b"]);
    }
}
