//! Tells which sources may complete a class of a preamble's.
//!
//! `-Wunused-private-field` waits until all of a class's members and friends are defined, and a
//! precompiled header forgets the fields. Only a pass that parses the class can give that warning.

use std::collections::BTreeSet;

use borsh::{BorshDeserialize, BorshSerialize};
use bstr::ByteSlice;

use super::text::is_in_word;
use crate::pass::Pass;

const GROUPS: [&str; 5] = ["everything", "all", "most", "unused", "unused-private-field"];

pub(super) fn warns_of_unused_fields(pass: &Pass) -> bool {
    let mut choices = pass.settings.iter().filter_map(|word| {
        let name = word.to_str()?.strip_prefix("-W")?;
        let group = name.strip_prefix("error=").or(name.strip_prefix("no-")).unwrap_or(name);
        GROUPS.contains(&group).then(|| !name.starts_with("no-"))
    });
    choices.next_back().unwrap_or(false)
}

#[derive(Default, BorshSerialize, BorshDeserialize)]
pub(super) struct Classes {
    /// With the macros and attributes beside them.
    names: BTreeSet<Vec<u8>>,
    friends: BTreeSet<Vec<u8>>,
}

impl Classes {
    pub(super) fn add(&mut self, header: &[u8]) {
        let mut previous = &b""[..];
        for (word, rest) in words(header) {
            let until = |ends: &str| rest.split_at(rest.find_byteset(ends).unwrap_or(0));
            match word {
                b"class" | b"struct" | b"union" if previous != b"enum" => {
                    if let (head, [b'{' | b':', ..]) = until("{:;>") {
                        self.names.extend(words(head).map(|(name, _)| name.into()));
                    }
                }
                b"friend" => {
                    let name = words(until("(;").0).last();
                    self.friends.extend(name.map(|(name, _)| name.into()));
                }
                _ => {}
            }
            previous = word;
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    pub(super) fn may_be_completed_by(&self, text: &[u8]) -> bool {
        words(text).any(|(word, rest)| {
            let is_scope = rest.trim_ascii_start().starts_with(b"::") && self.names.contains(word);
            (is_scope || self.friends.contains(word)) && leads_to_a_body(rest)
        })
    }
}

/// Each word, with all the text after it.
fn words(mut text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    std::iter::from_fn(move || {
        let start = &text[text.iter().position(is_in_word)?..];
        let word;
        (word, text) = start.split_at(start.iter().take_while(|it| is_in_word(it)).count());
        Some((word, text))
    })
}

/// A use of a name ends in a semicolon first, or lies in parentheses.
fn leads_to_a_body(text: &[u8]) -> bool {
    let mut depth = 0;
    for (at, byte) in text.iter().enumerate() {
        match byte {
            b'(' => depth += 1,
            b')' if depth == 0 => return false,
            b')' => depth -= 1,
            b'{' => return true,
            b';' => return text[..at].trim_ascii_end().ends_with(b"default"),
            _ => {}
        }
    }
    false
}

#[test]
fn definitions_are_told_from_uses() {
    let mut classes = Classes::default();
    classes.add(
        b"template <class T> class API Box final : Base { friend class Tester;
        friend bool operator==(Box, Box); friend void show(Box); }; enum class Kind { A };",
    );
    for text in [
        "int Box :: size() const { return 1; }",
        "Box::~Box() = default;",
        "struct Box::Inner {};",
        "class Tester {};",
        "bool operator==(Box, Box) { return true; }",
        "void show(Box) {}",
    ] {
        assert!(classes.may_be_completed_by(text.as_bytes()), "{text}");
    }
    let uses = "Box f(Box a) { if (Box::any()) { show(Box::make()); } case Kind::A: {} }
        T::type g() {}";
    assert!(!classes.may_be_completed_by(uses.as_bytes()));
}
