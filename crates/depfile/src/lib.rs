//! Joins the depfiles of several passes into one.
//!
//! File names stay in the escaped form in which Clang wrote them.

use std::collections::{HashMap, HashSet};

const WIDTH: usize = 76;

/// One rule for each distinct target, with every file that any pass read for it.
/// With `sorts`, all files but the first are in sorted order.
pub fn merge<'a>(depfiles: impl IntoIterator<Item = &'a [u8]>, sorts: bool) -> Vec<u8> {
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
/// are paths as the compiler was given them. With `phony`, each other file gets an empty rule, as
/// with `-MP`.
pub fn extend(
    depfile: &[u8],
    other: &[u8],
    stand_in: &[u8],
    source: &[u8],
    phony: bool,
) -> Vec<u8> {
    let (targets, own, _) = split_rule(depfile);
    let others = Vec::from_iter(words(split_rule(other).1));
    let listed = HashMap::<_, _>::from_iter(others.iter().map(|&word| (unescape(word), word)));
    // Clang leaves the `./` on the files of a precompiled header, and takes it off when it reads
    // them itself. It also leaves it on files that flags name, so `other` has to decide.
    let as_in_other = |word| {
        let name = unescape(word);
        *listed.get(&name).or(listed.get(without_leading_dots(&name))).unwrap_or(&word)
    };
    let mut files = Union::default();
    files.extend(words(own).map(as_in_other).chain(others.iter().copied()));

    let [stand_in, source] = [stand_in, source].map(listed_name);
    let place = |wanted: &[u8]| files.items.iter().position(|word| unescape(word) == wanted);
    if let (Some(early), Some(late)) = (place(&stand_in), place(&source)) {
        files.items.swap(early, late);
    }
    files.items.retain(|word| unescape(word) != stand_in);
    let mut text = Vec::new();
    write_rule(&mut text, targets, &files.items);
    for word in files.items.iter().filter(|word| phony && unescape(word) != source) {
        text.extend([word, &b":\n"[..]].concat());
    }
    text
}

/// How Clang was told to write a depfile.
#[derive(Clone, Copy, Default)]
pub struct Style {
    /// `-MP`.
    pub has_phony_rules: bool,
    /// `-MV`.
    pub quotes_names: bool,
}

/// `depfile` with the files at `paths` too.
pub fn add_files(depfile: &[u8], paths: &[&[u8]], style: Style) -> Vec<u8> {
    if depfile.is_empty() || paths.is_empty() {
        return depfile.into();
    }
    let (targets, own, rest) = split_rule(depfile);
    let added = Vec::from_iter(paths.iter().map(|path| escape(&listed_name(path), style)));
    let mut text = Vec::new();
    write_rule(&mut text, targets, &Vec::from_iter(words(own).chain(added.iter().map(|it| &**it))));
    text.extend(rest);
    for word in added.iter().filter(|_| style.has_phony_rules) {
        text.extend([word, &b":\n"[..]].concat());
    }
    text
}

fn escape(name: &[u8], style: Style) -> Vec<u8> {
    if style.quotes_names {
        let quoted = [b"\"", name, b"\""].concat();
        return if in_quotes(&quoted).is_some() { quoted } else { name.into() };
    }
    let escaped = |&byte: &u8| match byte {
        b' ' | b'#' => vec![b'\\', byte],
        b'$' => vec![byte, byte],
        _ => vec![byte],
    };
    name.iter().flat_map(escaped).collect()
}

/// What Clang lists for a file that it has read, before escaping. Even on Linux it turns
/// backslashes into slashes, so any in a depfile are escapes.
fn listed_name(path: &[u8]) -> Vec<u8> {
    without_leading_dots(path).iter().map(|&byte| if byte == b'\\' { b'/' } else { byte }).collect()
}

fn without_leading_dots(mut path: &[u8]) -> &[u8] {
    while let Some(rest) = path.strip_prefix(b"./") {
        path = &rest[rest.iter().take_while(|&&byte| byte == b'/').count()..];
    }
    path
}

/// The name that a word stands for, in make's form or in the quotes of `-MV`.
fn unescape(word: &[u8]) -> Vec<u8> {
    if let Some(name) = in_quotes(word) {
        return name.into();
    }
    let (mut name, mut bytes) = (Vec::new(), word.iter().copied());
    while let Some(byte) = bytes.next() {
        name.extend(if b"\\$".contains(&byte) { bytes.next() } else { Some(byte) });
    }
    name
}

/// What is in the quotes with which `text` starts, if `-MV` put them there. Otherwise they are part
/// of a name.
fn in_quotes(text: &[u8]) -> Option<&[u8]> {
    let inside = text.strip_prefix(b"\"")?;
    let end = (0..inside.len()).find(|&at| matches!(inside[at..], [b'"'] | [b'"', b' ', ..]))?;
    let name = &inside[..end];
    (!name.contains(&b'\\') && name.iter().any(|byte| b" #${}^!".contains(byte))).then_some(name)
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
        let mut length = in_quotes(rest).map_or(0, |name| name.len() + 2);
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
        let merged = merge(depfiles.iter().map(|depfile| depfile.as_bytes()), false);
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
    fn a_quote_in_a_name_joins_nothing() {
        check(&["a.o: \"x.h y\"z.h\n", "a.o: y\"z.h\n"], "a.o: \"x.h y\"z.h\n");
    }

    #[test]
    fn quoted_names_stay_whole() {
        check(&["a.o: \"x y.h\"\n", "a.o: \"x z.h\" \"x y.h\"\n"], "a.o: \"x y.h\" \"x z.h\"\n");
    }
}
