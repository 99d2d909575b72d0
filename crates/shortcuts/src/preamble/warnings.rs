//! Makes the warnings of a pass from a preamble read as those of a plain pass.
//!
//! The warnings that the headers raised when they were precompiled go first. In both parts, an
//! include stack that starts in the preamble's synthetic source is replaced by the real one.

use bstr::ByteSlice;

use super::prefix::Prefix;
use super::synthetic::STORED_NAME;

const INCLUDED_FROM: &[u8] = b"In file included from ";
/// Clang ends a colour only after the line break.
const RESET: &[u8] = b"\x1b[0m";
const BOLD: &[u8] = b"\x1b[1m";

/// Parts of the diagnostics that a preamble may change: locations in Clang's own buffers, notes
/// about the first call chain that Clang found, and warnings that it gives only once per file.
const MAY_CHANGE: [&str; 6] = [
    "<scratch space>",
    "<built-in>",
    "<command line>",
    "called by '",
    "is a keyword in",
    "unexpected '#pragma",
];
/// The warnings from `UnusedFileScopedDecls`, which Clang saves in order and reports at the end.
const UNUSED_AT_FILE_SCOPE: [&str; 6] = [
    "[-Wunneeded-internal-declaration]",
    "[-Wunneeded-member-function]",
    "[-Wunused-const-variable]",
    "[-Wunused-function]",
    "[-Wunused-member-function]",
    "[-Wunused-variable]",
];
/// This waits for the end too, but the saved ones would come after those of the pass.
const UNUSED_TYPEDEF: &str = "[-Wunused-local-typedef]";
/// Clang raises these when it first lays a class out, which a pass from a preamble does again.
const OF_LAYOUTS: [&str; 2] = ["[-Wpadded", "[-Wpacked"];

/// The warnings of a preamble's headers, as Clang printed them for the synthetic source.
pub(super) struct HeaderWarnings<'a> {
    pub(super) prefix: &'a Prefix,
    pub(super) text: &'a [u8],
}

/// One warning, with its notes and source lines.
#[derive(Default)]
struct Warning<'t> {
    /// The `PATH:LINE:` of each line of its include stack.
    stack: Vec<&'t [u8]>,
    /// The first is its heading.
    lines: Vec<&'t [u8]>,
}

impl HeaderWarnings<'_> {
    /// What a plain pass prints, given that the pass from the preamble has printed `of_pass`. The
    /// error is the place of a warning that may read otherwise, or come at another time.
    /// `is_precompiled` says whether a text may name one of the preamble's headers.
    pub(super) fn join(
        &self,
        of_pass: &[u8],
        is_precompiled: impl Fn(&[u8]) -> bool,
    ) -> Result<Vec<u8>, String> {
        let (first, first_total) = split_total(self.text);
        let (second, second_total) = split_total(of_pass);
        let mut text = self.with_real_stacks(first, &self.prefix.source_name());
        let mut second = self.with_real_stacks(second, STORED_NAME.as_bytes());
        let (earlier, later) = (split_warnings(&text), split_warnings(&second));
        let typedefs = later.iter().filter(|it| it.heading().contains_str(UNUSED_TYPEDEF)).count();
        if let Some(doubtful) =
            later.iter().find(|it| !self.is_plain(it, &earlier, typedefs, &is_precompiled))
        {
            return Err(doubtful.place());
        }
        if let Some(next) = later.first()
            && repeats_stack(&earlier, next).ok_or_else(|| next.place())?
        {
            let rest = second.lines_with_terminator().skip(next.stack.len());
            second = rest.flatten().copied().collect();
        }
        text.extend(second);
        if let Some((_, ending)) = first_total.or(second_total) {
            let count: u64 = [first_total, second_total].iter().flatten().map(|it| it.0).sum();
            let plural = if count == 1 { "" } else { "s" };
            text.extend(format!("{count} warning{plural} generated").bytes());
            text.extend(ending);
        }
        Ok(text)
    }

    /// Whether a plain pass prints `warning` too, unchanged, and after the `earlier` ones. The pass
    /// has warned of this many unused `typedefs`.
    fn is_plain(
        &self,
        warning: &Warning,
        earlier: &[Warning],
        typedefs: usize,
        is_precompiled: impl Fn(&[u8]) -> bool,
    ) -> bool {
        let mentions = |part: &[u8]| warning.lines.iter().any(|line| line.contains_str(part));
        let names_synthetic_source = mentions(STORED_NAME.as_bytes())
            || warning.stack.iter().any(|place| place.starts_with(STORED_NAME.as_bytes()));
        if names_synthetic_source || MAY_CHANGE.iter().any(|part| mentions(part.as_bytes())) {
            return false;
        }
        let heading = warning.heading();
        let Some((place, _)) = heading.split_once_str("warning: ") else {
            return !warning.lines.iter().any(|line| is_precompiled(line));
        };
        if !is_precompiled(place) {
            return earlier.is_empty() || self.comes_after_includes(place);
        }
        // A header's warning comes after the includes only if the source instantiates the code, or
        // if it waits for the end of the file.
        let has_flag = |flags: &[&str]| flags.iter().any(|flag| heading.contains_str(flag));
        (mentions(b"in instantiation of ")
            || has_flag(&UNUSED_AT_FILE_SCOPE)
            || typedefs == 1 && has_flag(&[UNUSED_TYPEDEF]))
            && !has_flag(&OF_LAYOUTS)
            && earlier.iter().all(|other| other.heading() != heading)
    }

    /// Whether `place` is not on a line at or before one of the preamble's includes.
    fn comes_after_includes(&self, place: &[u8]) -> bool {
        let number = |text: &[u8]| text.split_str(":").next()?.to_str().ok()?.parse::<u64>().ok();
        let includes = self.prefix.include_stacks.iter().flatten();
        includes.filter_map(|it| it.rsplit_once_str(":")).all(|(path, include_line)| {
            let line = place.split_once_str(&[path, b":"].concat()).and_then(|it| number(it.1));
            line.is_none() || line > number(include_line)
        })
    }

    /// Replaces each include stack's lines up to the one in the synthetic source, called `name`.
    fn with_real_stacks(&self, printed: &[u8], name: &[u8]) -> Vec<u8> {
        let (mut text, mut stack_start) = (Vec::new(), None);
        for line in printed.lines_with_terminator() {
            let Some(place) = included_from(line) else {
                text.extend(line);
                stack_start = None;
                continue;
            };
            let (colours, line) = line.split_at(line.len() - without_colours(line).len());
            text.extend(colours);
            let start = *stack_start.get_or_insert(text.len());
            match self.real_stack(place, name) {
                Some(stack) => {
                    // Clang says that a precompiled header is included on the source's first line.
                    text.truncate(start);
                    text.extend(stack.iter().flat_map(|it| [INCLUDED_FROM, it, b":\n"].concat()));
                }
                None => text.extend(line),
            }
        }
        text
    }

    fn real_stack(&self, place: &[u8], name: &[u8]) -> Option<&Vec<Vec<u8>>> {
        let line = place.strip_prefix(name)?.strip_prefix(b":")?.strip_suffix(b":")?;
        let line: usize = line.to_str().ok()?.parse().ok()?;
        self.prefix.include_stacks.get(line.checked_sub(1)?)
    }
}

impl<'t> Warning<'t> {
    fn heading(&self) -> &'t [u8] {
        without_colours(self.lines.first().copied().unwrap_or_default())
    }

    fn place(&self) -> String {
        let (file, line) = location(self.heading()).unwrap_or((b"a file", b"?"));
        format!("{}:{}", file.as_bstr(), line.split_str(":").next().unwrap_or(line).as_bstr())
    }
}

/// Clang leaves an include stack out if the previous message, warning or note, had the same one.
/// Returns whether a plain pass would do so for `next`, or `None` if that cannot be told.
fn repeats_stack(earlier: &[Warning], next: &Warning) -> Option<bool> {
    let Some((file, position)) = location(next.heading()) else { return Some(false) };
    let messages = earlier.iter().flat_map(|warning| {
        let located = warning.lines.iter().filter_map(|line| location(without_colours(line)));
        located.enumerate().map(move |(number, it)| (it, (number == 0).then_some(&warning.stack)))
    });
    let mut in_same_file = Vec::from_iter(messages);
    let others = in_same_file.iter().rposition(|((other, _), _)| *other != file);
    in_same_file.drain(..others.map_or(0, |last| last + 1));
    let Some(((_, last_position), _)) = in_same_file.last() else { return Some(false) };
    // A header without a guard has a stack for each time that it is read. A note does not show it.
    let stack =
        in_same_file.iter().rev().find_map(|(_, stack)| stack.filter(|it| !it.is_empty()))?;
    // For the same position, Clang would leave out the source line too.
    (*last_position != position).then(|| *stack == next.stack)
}

/// The file and the `LINE:COLUMN` with which a warning or a note starts.
fn location(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = ["warning: ", "note: "].iter().filter_map(|kind| line.find(kind)).min()?;
    let (place, _) = line[..end].rsplit_once_str(": ")?;
    let file = place.trim_end_with(|it| it.is_ascii_digit() || it == ':');
    let position = place[file.len()..].strip_prefix(b":")?;
    // A source line is printed after its number and a bar.
    (!file.contains_str(" | ")).then_some((file, position))
}

fn split_warnings(printed: &[u8]) -> Vec<Warning<'_>> {
    let (mut warnings, mut stack) = (Vec::<Warning>::new(), Vec::new());
    for line in printed.lines().filter(|line| !without_colours(line).is_empty()) {
        if let Some(place) = included_from(line) {
            stack.push(place);
            continue;
        }
        match warnings.last_mut() {
            Some(last) if stack.is_empty() && !line.contains_str("warning: ") => {
                last.lines.push(line)
            }
            _ => warnings.push(Warning { stack: std::mem::take(&mut stack), lines: vec![line] }),
        }
    }
    warnings
}

/// The `PATH:LINE:` in a line of an include stack.
fn included_from(line: &[u8]) -> Option<&[u8]> {
    Some(without_colours(line).strip_prefix(INCLUDED_FROM)?.trim_ascii_end())
}

/// Removes the colour codes with which a line starts.
fn without_colours(mut line: &[u8]) -> &[u8] {
    while let Some(rest) = line.strip_prefix(RESET).or(line.strip_prefix(BOLD)) {
        line = rest;
    }
    line
}

/// Whether `printed` is in colour and quotes a source line. Clang highlights the syntax of such
/// lines, but not once it has loaded a precompiled header.
pub(super) fn has_source_line_in_colour(printed: &[u8]) -> bool {
    const CARET_COLOUR: &[u8] = b"\x1b[0;1;32m";
    printed.contains_str(CARET_COLOUR)
}

/// Whether the synthetic source is named only in lines that [`HeaderWarnings::join`] replaces.
pub(super) fn can_be_joined(of_preamble: &[u8], own_name: &[u8]) -> bool {
    let name = own_name.rsplit_str("/").next().unwrap_or_default();
    let is_replaced = |line| included_from(line).is_some_and(|place| place.starts_with(own_name));
    of_preamble.lines().all(|line| !line.contains_str(name) || is_replaced(line))
        && !of_preamble.contains_str("In included file")
}

/// Splits off a last line such as `2 warnings generated when compiling for host.`, and returns its
/// count and the text after `generated`.
fn split_total(text: &[u8]) -> (&[u8], Option<(u64, &[u8])>) {
    let last = text.lines_with_terminator().next_back().unwrap_or_default();
    let line = last.strip_prefix(RESET).unwrap_or(last);
    let total = line.split_once_str(" warning").and_then(|(count, rest)| {
        let ending = rest.strip_prefix(b"s").unwrap_or(rest).strip_prefix(b" generated")?;
        Some((count.to_str().ok()?.parse().ok()?, ending))
    });
    (&text[..text.len() - total.map_or(0, |_| line.len())], total)
}
