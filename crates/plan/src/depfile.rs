//! Joins the depfiles of several passes into one.
//!
//! File names stay in the escaped form in which Clang wrote them.

use std::collections::{HashMap, HashSet};

const WIDTH: usize = 76;

/// One rule for each distinct target, with every file that any pass read for it.
/// With `sorts`, all files but the first are in sorted order.
pub fn merge_depfiles<'a>(depfiles: impl IntoIterator<Item = &'a [u8]>, sorts: bool) -> Vec<u8> {
    let mut rules: Vec<(Vec<u8>, Union<'_>)> = Vec::new();
    let mut positions = HashMap::new();
    let mut phony_rules = Union::default();
    for depfile in depfiles.into_iter().filter(|depfile| !depfile.is_empty()) {
        let (targets, prerequisites, rest) = split_rule(depfile);
        // Clang repeats each `-MT` for OpenMP's device passes.
        let mut distinct = Union::default();
        distinct.extend(words(targets));
        let targets = distinct.items.join(&b' ');
        let position = *positions.entry(targets.clone()).or_insert(rules.len());
        if position == rules.len() {
            rules.push((targets, Union::default()));
        }
        rules[position].1.extend(words(prerequisites));
        phony_rules.extend(rest.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()));
    }
    let mut text = Vec::new();
    if sorts {
        rules.iter_mut().filter_map(|(_, files)| files.items.get_mut(1..)).for_each(<[_]>::sort);
        phony_rules.items.sort();
    }
    for (targets, prerequisites) in rules {
        write_rule(&mut text, &targets, &prerequisites.items);
    }
    for rule in phony_rules.items {
        text.extend([rule, b"\n"].concat());
    }
    text
}

/// `depfile` with the files of `other` too, and with `source` in the place of `stand_in`. Those two
/// are names before any escaping. With `phony`, each other file gets an empty rule, as with `-MP`.
pub fn extend_depfile(
    depfile: &[u8],
    other: &[u8],
    stand_in: &[u8],
    source: &[u8],
    phony: bool,
) -> Vec<u8> {
    let bare = |name: &[u8]| {
        let parts = name.split(|&byte| byte == b'/').skip_while(|part| *part == b".");
        parts
            .collect::<Vec<_>>()
            .join(&b'/')
            .iter()
            .filter(|byte| !b"\\$\"".contains(byte))
            .copied()
            .collect::<Vec<_>>()
    };
    let (targets, own, _) = split_rule(depfile);
    let mut files = Union::default();
    // Clang leaves the `./` on the files of a precompiled header, and takes it off all others.
    let own = words(own).map(|mut name| {
        while let Some(rest) = name.strip_prefix(b"./") {
            name = rest;
        }
        name
    });
    files.extend(own.chain(words(split_rule(other).1)));
    let [stand_in, source] = [stand_in, source].map(bare);
    let place = |wanted: &[u8]| files.items.iter().position(|name| bare(name) == wanted);
    if let (Some(early), Some(late)) = (place(&stand_in), place(&source)) {
        files.items.swap(early, late);
    }
    files.items.retain(|name| bare(name) != stand_in);
    let mut text = Vec::new();
    write_rule(&mut text, targets, &files.items);
    for name in files.items.iter().filter(|name| phony && bare(name) != source) {
        text.extend([name, &b":\n"[..]].concat());
    }
    text
}

/// Distinct items in the order first seen.
#[derive(Default)]
struct Union<'a> {
    items: Vec<&'a [u8]>,
    seen: HashSet<&'a [u8]>,
}

impl<'a> Union<'a> {
    fn extend(&mut self, items: impl Iterator<Item = &'a [u8]>) {
        self.items.extend(items.filter(|item| self.seen.insert(item)));
    }
}

/// The first rule's targets and prerequisites, then the empty rules that `-MP` adds.
fn split_rule(text: &[u8]) -> (&[u8], &[u8], &[u8]) {
    let colon = text.windows(2).position(|pair| pair == b": " || pair == b":\n");
    let (targets, rest) = text.split_at(colon.unwrap_or(text.len()));
    let end = rest.windows(2).position(|pair| pair[0] != b'\\' && pair[1] == b'\n');
    let (prerequisites, rest) = rest.split_at(end.map_or(rest.len(), |end| end + 1));
    (targets, prerequisites.get(1..).unwrap_or_default(), rest)
}

/// Splits at spaces that are neither escaped nor, as with `-MV`, in quotes.
fn words(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        while let [b' ', later @ ..] | [b'\\', b'\n', later @ ..] = rest {
            rest = later;
        }
        let closing_quote = rest
            .strip_prefix(b"\"")
            .and_then(|inside| inside.iter().position(|&byte| byte == b'"'));
        let mut length = closing_quote.map_or(0, |position| position + 2);
        while let Some(&byte) = rest.get(length).filter(|&&byte| byte != b' ') {
            length += if byte == b'\\' { 2 } else { 1 };
        }
        let (word, later) = rest.split_at(length.min(rest.len()));
        rest = later;
        Some(word).filter(|word| !word.is_empty())
    })
}

fn write_rule(text: &mut Vec<u8>, targets: &[u8], prerequisites: &[&[u8]]) {
    text.extend([targets, b":"].concat());
    let mut column = targets.len() + 1;
    for prerequisite in prerequisites {
        if column + prerequisite.len() + 3 >= WIDTH {
            text.extend(b" \\\n ");
            column = 2;
        }
        text.extend([b" ", *prerequisite].concat());
        column += prerequisite.len() + 1;
    }
    text.push(b'\n');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(depfiles: &[&str], expected: &str) {
        let merged = merge_depfiles(depfiles.iter().map(|depfile| depfile.as_bytes()), false);
        assert_eq!(String::from_utf8(merged).unwrap(), expected);
    }

    #[test]
    fn escaped_names_and_phony_rules_appear_once() {
        check(
            &[
                "a.o b.o: a.cu x\\ y.h\nx\\ y.h:\n",
                "a.o b.o: a.cu \\\n  gpu$$.h x\\ y.h\ngpu$$.h:\nx\\ y.h:\n",
            ],
            "a.o b.o: a.cu x\\ y.h gpu$$.h\nx\\ y.h:\ngpu$$.h:\n",
        );
    }

    #[test]
    fn each_target_keeps_its_own_rule() {
        check(&["a.o: a.cu\n", "b.o: b.cu\n", "a.o: a.cu c:d.h\n"], "a.o: a.cu c:d.h\nb.o: b.cu\n");
    }

    #[test]
    fn quoted_names_stay_whole() {
        check(&["a.o: \"x y.h\"\n", "a.o: \"x z.h\" \"x y.h\"\n"], "a.o: \"x y.h\" \"x z.h\"\n");
    }
}
