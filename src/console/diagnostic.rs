//! Splits what a compiler pass printed into diagnostics, each with its notes.

use std::collections::HashSet;
use std::mem;

use bstr::ByteSlice;

const RESET: &[u8] = b"\x1b[0m";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Kind {
    Warning,
    Error,
    /// `2 warnings generated when compiling for sm_80.`
    Count,
    /// Remarks, timings and the like. They are specific to one pass, so equal ones are not merged.
    #[default]
    Other,
}

#[derive(Default)]
pub(super) struct Diagnostic {
    pub(super) kind: Kind,
    pub(super) text: Vec<u8>,
    /// The text for comparisons: without colour, and without include stacks, which Clang omits when
    /// they repeat those of the previous message.
    pub(super) normalized: Vec<u8>,
}

enum Line {
    Starts(Kind),
    IncludeStack,
    Continues,
}

/// Concatenating the parts' `text` gives `printed` again.
pub(super) fn split(printed: &[u8]) -> Vec<Diagnostic> {
    let mut parts = vec![Diagnostic::default()];
    let mut stack = Vec::new();
    for mut line in printed.lines_with_terminator() {
        let mut last = parts.last_mut().expect("there is one");
        // Clang ends a colour only after the line break.
        while let Some(rest) = line.strip_prefix(RESET) {
            if stack.is_empty() {
                last.text.extend(RESET);
            } else {
                stack.extend(RESET);
            }
            line = rest;
        }
        let plain = without_colour(line);
        let kind = match classify(&plain) {
            Line::IncludeStack => {
                stack.extend(line);
                continue;
            }
            Line::Starts(kind) => Some(kind),
            Line::Continues => (last.kind == Kind::Count).then_some(Kind::Other),
        };
        if let Some(kind) = kind {
            parts.push(Diagnostic { kind, ..Diagnostic::default() });
            last = parts.last_mut().expect("there is one");
        }
        last.text.extend(mem::take(&mut stack).iter().chain(line));
        last.normalized.extend(plain);
    }
    parts.push(Diagnostic { text: stack, ..Diagnostic::default() });
    parts.retain(|part| !part.text.is_empty());
    parts
}

/// `printed` with only the first of equal warnings and errors.
pub(crate) fn without_repeats(printed: &[u8]) -> Vec<u8> {
    let (parts, mut seen) = (split(printed), HashSet::new());
    let kept =
        parts.iter().filter(|part| part.kind == Kind::Other || seen.insert(&part.normalized));
    kept.flat_map(|part| &part.text).copied().collect()
}

fn classify(line: &[u8]) -> Line {
    const SEVERITIES: [(&str, Option<Kind>); 5] = [
        ("warning", Some(Kind::Warning)),
        ("error", Some(Kind::Error)),
        ("fatal error", Some(Kind::Error)),
        ("remark", Some(Kind::Other)),
        ("note", None),
    ];
    if line.starts_with(b"In file included from ") {
        return Line::IncludeStack;
    }
    if is_count(line) {
        return Line::Starts(Kind::Count);
    }
    // Quoted source lines are indented, and may hold any words.
    let fields = line.split_str(": ").filter(|_| !line.starts_with(b" "));
    let mut severities =
        fields.filter_map(|field| SEVERITIES.iter().find(|(name, _)| name.as_bytes() == field));
    severities.next().and_then(|(_, kind)| *kind).map_or(Line::Continues, Line::Starts)
}

fn is_count(line: &[u8]) -> bool {
    let Some((counts, _)) = line.split_once_str(" generated") else { return false };
    counts.split_str(" and ").all(|count| {
        count.split_once_str(" ").is_some_and(|(number, noun)| {
            let noun = noun.strip_suffix(b"s").unwrap_or(noun);
            number.iter().all(u8::is_ascii_digit) && matches!(noun, b"warning" | b"error")
        })
    })
}

fn without_colour(line: &[u8]) -> Vec<u8> {
    let mut pieces = line.split_str("\x1b[");
    let mut plain = pieces.next().unwrap_or_default().to_vec();
    plain.extend(pieces.flat_map(|piece| piece.split_once_str("m").map_or(piece, |it| it.1)));
    plain
}
