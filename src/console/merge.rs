//! Makes one list of the diagnostics of all passes over one source.

use std::collections::HashMap;
use std::mem;

use super::diagnostic::{self, Diagnostic, Kind};

/// All that the passes for one target printed.
pub(super) struct Pass {
    pub(super) target: String,
    pub(super) printed: Vec<u8>,
}

struct Merged {
    diagnostic: Diagnostic,
    /// Positions in the list of passes.
    raised_by: Vec<usize>,
    /// The diagnostics that later passes alone raised just before this one.
    preceded_by: Vec<usize>,
}

/// `all_ran` tells whether a pass that lacks a diagnostic is known not to raise it.
pub(super) fn merge(passes: &[Pass], all_ran: bool) -> Vec<u8> {
    if let [only] = passes {
        return only.printed.clone();
    }
    let (merged, roots, has_count) = deduplicate(passes);
    let mut text = Vec::new();
    for position in print_order(&merged, roots) {
        let Merged { diagnostic, raised_by, .. } = &merged[position];
        text.extend(&diagnostic.text);
        if diagnostic.kind != Kind::Other && raised_by.len() < passes.len() {
            let targets = Vec::from_iter(raised_by.iter().map(|&pass| &*passes[pass].target));
            text.extend(note(&targets, all_ran, diagnostic.text.contains(&0x1b)).bytes());
        }
    }
    if has_count {
        text.extend(count(&merged).bytes());
    }
    text
}

/// Puts each diagnostic after its `preceded_by`. It does not recurse, as the chains can be long.
fn print_order(merged: &[Merged], roots: Vec<usize>) -> Vec<usize> {
    let (mut order, mut pending) = (Vec::new(), roots);
    while let Some(position) = pending.pop() {
        order.push(position);
        pending.extend(&merged[position].preceded_by);
    }
    order.reverse();
    order
}

/// Returns the distinct diagnostics, the order of those that are in no `preceded_by`, and whether a
/// pass printed a line such as `2 warnings generated`.
fn deduplicate(passes: &[Pass]) -> (Vec<Merged>, Vec<usize>, bool) {
    let (mut merged, mut order, mut has_count) = (Vec::<Merged>::new(), Vec::new(), false);
    let mut known = HashMap::new();
    for (pass, Pass { printed, .. }) in passes.iter().enumerate() {
        let mut new = Vec::new();
        // One pass may repeat a diagnostic, for example if it includes a header twice.
        let mut repeats = HashMap::<_, usize>::new();
        for mut diagnostic in diagnostic::split(printed) {
            if diagnostic.kind == Kind::Count {
                has_count = true;
                continue;
            }
            let normalized = mem::take(&mut diagnostic.normalized);
            let repeat = *repeats.entry(normalized.clone()).and_modify(|it| *it += 1).or_default();
            let position = match diagnostic.kind {
                Kind::Other => merged.len(),
                _ => *known.entry((normalized, repeat)).or_insert(merged.len()),
            };
            if let Some(shared) = merged.get_mut(position) {
                shared.raised_by.push(pass);
                shared.preceded_by.append(&mut new);
            } else {
                merged.push(Merged { diagnostic, raised_by: vec![pass], preceded_by: Vec::new() });
                new.push(position);
            }
        }
        order.append(&mut new);
    }
    (merged, order, has_count)
}

fn note(targets: &[&str], all_ran: bool, is_coloured: bool) -> String {
    let label = if is_coloured { "\x1b[0;1;36mnote: \x1b[0m" } else { "note: " };
    let list = match targets {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => targets.concat(),
    };
    format!("offcc: {label}{}when compiling for {list}\n", if all_ran { "only " } else { "" })
}

fn count(merged: &[Merged]) -> String {
    let phrase = |(kind, noun)| match merged.iter().filter(|it| it.diagnostic.kind == kind).count()
    {
        0 => None,
        1 => Some(format!("1 {noun}")),
        many => Some(format!("{many} {noun}s")),
    };
    let kinds = [(Kind::Warning, "warning"), (Kind::Error, "error")];
    let phrases = Vec::from_iter(kinds.into_iter().filter_map(phrase));
    if phrases.is_empty() { String::new() } else { phrases.join(" and ") + " generated.\n" }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(texts: [&str; 2], all_ran: bool) -> String {
        let pass = |n: usize| Pass { target: ["A", "B"][n].into(), printed: texts[n].into() };
        String::from_utf8(merge(&[pass(0), pass(1)], all_ran)).unwrap()
    }

    #[test]
    fn remarks_and_other_text_stay_with_each_pass() {
        let text = "timings\na.cu:1:1: remark: VGPRs: 3\na.cu:1:1: note: here\n";
        assert_eq!(merged([text, text], true), text.repeat(2));
    }

    #[test]
    fn passes_that_disagree_on_the_order_lose_nothing() {
        let texts = ["warning: x\nwarning: y\n", "warning: y\nerror: z\nwarning: x\nwarning: x\n"];
        let note = "offcc: note: when compiling for B\n";
        let expected = format!("error: z\n{note}warning: x\nwarning: y\nwarning: x\n{note}");
        assert_eq!(merged(texts, false), expected);
    }
}
