//! Compares IR whose debug information may declare a class differently.
//!
//! `<cwchar>` names `struct tm` before `<ctime>` defines it. A plain pass describes the declaration
//! that it has then, and a pass from a preamble adds the definition's place and size. DWARF has none
//! of those for a mere declaration. The optimiser reads the size only for a variable, and a trivial
//! class that has one is described in full.

use std::collections::{HashMap, HashSet};

use bstr::ByteSlice;

use super::Ir;
use crate::pass::Pass;

const DETAILS: [&str; 4] = ["file: ", "line: ", "size: ", "flags: "];

/// Both modules, without the details that cannot reach the output of `pass`.
pub(crate) fn comparable(pass: &Pass, plain: Ir, from_preamble: Ir) -> [Ir; 2] {
    if pass.writes_ir() || !pass.has_full_debug_info() {
        return [plain, from_preamble];
    }
    without_details(&plain, &from_preamble)
}

fn without_details(plain: &Ir, from_preamble: &Ir) -> [Ir; 2] {
    // An `extern template` is only declared even if it has variables.
    let is_trivial = |line: &&[u8]| {
        line.contains_str(", flags: DIFlagFwdDecl, identifier: ") && !line.contains(&b'<')
    };
    let trivial = from_preamble.0.lines().filter(is_trivial).filter_map(declared_class);
    let trivial = HashSet::<_>::from_iter(trivial);
    [plain, from_preamble].map(|ir| {
        let lines = ir.0.lines().map(|line| {
            if declared_class(line).is_none_or(|class| !trivial.contains(class)) {
                return line.to_vec();
            }
            let is_detail = |field: &&[u8]| DETAILS.iter().any(|it| field.starts_with_str(it));
            bstr::join(", ", line.split_str(", ").filter(|field| !is_detail(field)))
        });
        with_files_in_place(&Vec::from_iter(lines))
    })
}

/// The mangled name of the class that `line` declares without defining it.
fn declared_class(line: &[u8]) -> Option<&[u8]> {
    let is_declaration = node(line)?.1.starts_with(b"!DICompositeType(")
        && line.contains_str("DIFlagFwdDecl")
        && !line.contains_str("DW_TAG_enumeration_type");
    Some(line.rsplit_once_str(", identifier: ").filter(|_| is_declaration)?.1)
}

/// The number and text of a metadata node.
fn node(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (number, text) = line.strip_prefix(b"!")?.split_once_str(" = ")?;
    number.iter().all(u8::is_ascii_digit).then_some((number, text))
}

/// Writes each file where it is used, and numbers the other nodes again without gaps.
fn with_files_in_place(lines: &[Vec<u8>]) -> Ir {
    let is_file = |text: &[u8]| text.starts_with(b"!DIFile(");
    let (files, others): (Vec<_>, Vec<_>) =
        lines.iter().filter_map(|line| node(line)).partition(|(_, text)| is_file(text));
    let mut names = HashMap::<_, _>::from_iter(files.iter().map(|&(old, it)| (old, it.to_vec())));
    names.extend(others.iter().zip(0..).map(|(it, new)| (it.0, format!("{new}").into_bytes())));

    let mut text = Vec::new();
    for line in lines.iter().filter(|line| node(line).is_none_or(|(_, it)| !is_file(it))) {
        let mut is_quoted = false;
        for part in line.split_inclusive(|&byte| byte == b'!') {
            let digits = part.iter().take_while(|it| it.is_ascii_digit()).count();
            let name = names.get(&part[..digits]).filter(|_| !is_quoted);
            text.extend(name.map_or(&part[..digits], |name| name));
            text.extend(&part[digits..]);
            is_quoted ^= part.find_iter("\"").count() % 2 == 1;
        }
        text.push(b'\n');
    }
    Ir(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn are_equal(flags: &str, line_of_user: u32) -> bool {
        let start = "!DICompositeType(tag: DW_TAG_structure_type, name: \"tm\"";
        let plain = format!(
            "!0 = {start}, file: !1, line: 83, flags: DIFlagFwdDecl | DIFlagNonTrivial, identifier: \"_ZTS2tm\")
!1 = !DIFile(filename: \"wchar.h\")
!2 = !DISubprogram(name: \"!2\", file: !1, line: 9, type: !0)\n"
        );
        let from_preamble = format!(
            "!0 = {start}, file: !1, line: 7, size: 448, flags: {flags}, identifier: \"_ZTS2tm\")
!1 = !DIFile(filename: \"time.h\")
!2 = !DIFile(filename: \"wchar.h\")
!3 = !DISubprogram(name: \"!2\", file: !2, line: {line_of_user}, type: !0)\n"
        );
        let [one, other] = without_details(&Ir(plain.into()), &Ir(from_preamble.into()));
        one.0 == other.0
    }

    #[test]
    fn only_the_declaration_of_a_trivial_class_may_differ() {
        assert!(are_equal("DIFlagFwdDecl", 9));
        assert!(!are_equal("DIFlagFwdDecl", 10));
        assert!(!are_equal("DIFlagFwdDecl | DIFlagNonTrivial", 9));
    }
}
