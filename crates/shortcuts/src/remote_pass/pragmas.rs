//! Finds pragmas that do more in a compile than under `-E`, which does not expand their macros.

use std::collections::{HashMap, HashSet};

use bstr::ByteSlice;

/// A compile that expands one of these reads the clock, or may go on to include other files.
const MACROS: [&str; 6] =
    ["__COUNTER__", "__DATE__", "__TIME__", "__TIMESTAMP__", "_Pragma", "__pragma"];
/// With these a macro can make any name.
const PASTING: [&str; 2] = ["##", "%:%:"];

/// `text` is the output of `-E -dD`.
pub(super) fn may_do_more_in_compile(text: &[u8]) -> bool {
    let directives = |start: &'static str| {
        let rests = text.find_iter(start).map(move |at| &text[at + start.len()..]);
        rests.filter_map(|rest| rest.lines().next())
    };
    let mut definitions = HashMap::<_, Vec<_>>::new();
    for line in directives("#define ") {
        definitions.entry(words(line).next().unwrap_or_default()).or_default().push(line);
    }
    let (mut lines, mut seen) = (Vec::from_iter(directives("#pragma ")), HashSet::new());
    // The first changes a macro, and the second names code after an inode.
    if lines.iter().any(|it| it.contains_str("eval_method") || it.starts_with(b"omp target")) {
        return true;
    }
    while let Some(line) = lines.pop() {
        if PASTING.iter().any(|operator| line.contains_str(operator)) {
            return true;
        }
        for word in words(line).filter(|word| seen.insert(*word)) {
            if MACROS.iter().any(|name| word == name.as_bytes()) {
                return true;
            }
            lines.extend(definitions.get(word).into_iter().flatten());
        }
    }
    false
}

fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_in_name =
        |byte: &u8| byte.is_ascii_alphanumeric() || b"_$".contains(byte) || *byte > 127;
    line.split(move |byte| !is_in_name(byte)).filter(|word| !word.is_empty())
}

#[test]
fn macros_are_followed_from_each_pragma() {
    let defines = "#define A (B + 2)\n#define B __COUNTER__\n#define C(x) x##ME__\n#define D D\n";
    for (pragma, does_more) in [("unroll A", true), ("unroll C(__TI)", true), ("unroll D", false)] {
        let text = format!("{defines}#pragma {pragma}\n");
        assert_eq!(may_do_more_in_compile(text.as_bytes()), does_more, "{pragma}");
    }
}
