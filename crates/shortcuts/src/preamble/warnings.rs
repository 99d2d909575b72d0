//! Puts the warnings that a preamble's headers raised in front of a pass's own, as a plain pass
//! prints them.

use bstr::ByteSlice;

use super::prefix::Prefix;

const INCLUDED_FROM: &[u8] = b"In file included from ";

/// Joins both sets of warnings under one total. `of_preamble` was printed for the synthetic source
/// `own_name`, whose include lines are replaced by the real include stacks.
pub(super) fn join(
    of_preamble: &[u8],
    own_name: &[u8],
    prefix: &Prefix,
    of_body: &[u8],
) -> Vec<u8> {
    let (first, first_total) = split_total(of_preamble);
    let (second, second_total) = split_total(of_body);
    let mut text = Vec::new();
    for line in first.lines_with_terminator() {
        let number = line.strip_prefix(INCLUDED_FROM).and_then(|rest| rest.strip_prefix(own_name));
        let number =
            number.and_then(|it| it.trim_ascii_end().to_str().ok()?.trim_matches(':').parse().ok());
        match number.and_then(|number: usize| prefix.include_stacks.get(number.checked_sub(1)?)) {
            Some(chain) => {
                chain.iter().for_each(|place| text.extend([INCLUDED_FROM, place, b":\n"].concat()))
            }
            None => text.extend(line),
        }
    }
    text.extend(second);
    if let Some((_, ending)) = first_total.or(second_total) {
        let count: u64 = [first_total, second_total].iter().flatten().map(|(count, _)| count).sum();
        text.extend(
            format!("{count} warning{} generated", if count == 1 { "" } else { "s" }).bytes(),
        );
        text.extend(ending);
    }
    text
}

/// Whether a plain pass prints `of_body` after the preamble's warnings, as [`join`] does. It does not if
/// one is about a line before an include of the preamble's.
pub(super) fn come_after(prefix: &Prefix, of_body: &[u8]) -> bool {
    let number = |text: &[u8]| text.split_str(":").next()?.to_str().ok()?.parse::<u64>().ok();
    let mut includes =
        prefix.include_stacks.iter().flatten().filter_map(|it| it.rsplit_once_str(":"));
    includes.all(|(path, include_line)| {
        let headings = of_body.lines().filter(|line| line.contains_str("warning: "));
        let mut lines =
            headings.filter_map(|it| number(it.split_once_str(&[path, b":"].concat())?.1));
        lines.all(|line| Some(line) > number(include_line))
    })
}

/// Whether the synthetic source is named only in lines that [`join`] replaces.
pub(super) fn can_be_joined(of_preamble: &[u8], own_name: &[u8]) -> bool {
    let name = own_name.rsplit_str("/").next().unwrap_or_default();
    let start = [INCLUDED_FROM, own_name, b":"].concat();
    of_preamble.lines().all(|line| !line.contains_str(name) || line.starts_with(&start))
        && !of_preamble.contains_str("In included file")
}

/// Splits off a last line such as `2 warnings generated when compiling for host.`, and returns its
/// count and the text after `generated`.
fn split_total(text: &[u8]) -> (&[u8], Option<(u64, &[u8])>) {
    let last = text.lines_with_terminator().next_back().unwrap_or_default();
    // A colour may be switched off at the start of the line.
    let line = last.strip_prefix(b"\x1b[0m").unwrap_or(last);
    let total = line.split_once_str(" warning").and_then(|(count, rest)| {
        let ending = rest.strip_prefix(b"s").unwrap_or(rest).strip_prefix(b" generated")?;
        Some((count.to_str().ok()?.parse().ok()?, ending))
    });
    (&text[..text.len() - total.map_or(0, |_| line.len())], total)
}
