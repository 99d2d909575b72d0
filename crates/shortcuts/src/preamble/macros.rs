//! Preprocesses a prefix twice in a row. A pass reads the same directives again after
//! `-include-pch`, and that second reading must change nothing.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use bstr::ByteSlice;

use super::compiler::Compiler;
use super::prefix::Prefix;
use super::words::{self, WordSet};
use crate::pass::words;

const SEPARATOR: &[u8] = b"offcc_second_reading";
/// Starts the word that shows which branch of a conditional was taken.
const BRANCH: &str = "offcc_branch_";
/// The body given to a leading macro that is undefined after the first reading.
const UNSET: &str = "offcc_unset";
/// With these, a condition may mean something else in the synthetic source than in its own file.
const DEPEND_ON_PLACE: [&str; 7] = [
    "__COUNTER__",
    "__FILE__",
    "__FILE_NAME__",
    "__LINE__",
    "__has_embed",
    "__has_include",
    "__has_include_next",
];

/// The output of `-E -dD` for both readings, with [`SEPARATOR`] between them.
pub(super) struct Preprocessed(Vec<u8>);

impl Preprocessed {
    pub(super) fn of(compiler: &mut Compiler) -> Result<Self> {
        let prefix = compiler.prefix;
        // `#pragma pop_macro` can undefine a leading macro without a trace in the output. Defining
        // it again here makes that visible.
        let restore = |name| format!("#ifndef {name}\n#define {name} {UNSET}\n#endif\n");
        let restored =
            String::from_iter(prefix.leading_macros().map(|name| restore(name.as_bstr())));
        let marked = with_markers(&prefix.closed_text());
        let between = [restored.as_bytes(), SEPARATOR, b"\n", &prefix.undef_lines()].concat();
        let more = words!["-E", "-P", "-dD", "-w", "-o", "-"];
        let text = [&marked[..], &between, &marked].concat();
        let command = compiler.command_for_text(compiler.options, &more, &text)?;
        Ok(Self(compiler.run(command)?.stdout))
    }

    pub(super) fn first_reading(&self) -> &[u8] {
        self.0.split_once_str(SEPARATOR).map_or(&self.0, |(first, _)| first)
    }

    /// The macros that the first reading defines or undefines, predefined ones included.
    pub(super) fn macros(&self) -> impl Iterator<Item = &[u8]> {
        self.first_reading().lines().filter_map(macro_set_by).map(|(name, _)| name)
    }

    /// The word `diagnostic`, and the macros that may expand to it.
    pub(super) fn leading_to_diagnostic_pragmas(&self) -> WordSet {
        self.leading_to(vec![b"diagnostic"])
    }

    /// The words in `pending`, and the macros that may expand to one of them.
    fn leading_to<'a>(&'a self, mut pending: Vec<&'a [u8]>) -> WordSet {
        let mut users = HashMap::<_, Vec<_>>::new();
        for (name, definition) in self.first_reading().lines().filter_map(macro_set_by) {
            words::of(definition.unwrap_or_default())
                .for_each(|word| users.entry(word).or_default().push(name));
        }
        let mut found = Vec::new();
        while let Some(word) = pending.pop() {
            pending.extend(users.remove(word).unwrap_or_default());
            found.push(word);
        }
        found.into_iter().collect()
    }

    /// Checks that the prefix's conditions mean in the synthetic source what they do in the files
    /// that they were copied from.
    pub(super) fn check_conditions(&self, prefix: &Prefix) -> Result<()> {
        // Pasting could make any word.
        let settings = self.first_reading().lines().filter_map(macro_set_by);
        let pasting = settings.filter(|(_, body)| body.is_some_and(|it| it.contains_str("##")));
        let unsafe_words = pasting.map(|(name, _)| name).chain(DEPEND_ON_PLACE.map(str::as_bytes));
        let unsafe_words = self.leading_to(unsafe_words.collect());
        let depends_on_place = |line: &[u8]| {
            let line = line.replace("__has_include(<", "");
            words::of(&line).any(|word| unsafe_words.has(word))
        };
        let mut conditions =
            prefix.text.lines().filter(|it| it.starts_with(b"#if ") || it.starts_with(b"#elif "));
        ensure!(
            !conditions.any(depends_on_place),
            "an #if before its headers may depend on the file that it is in"
        );
        Ok(())
    }

    /// The source's leading directives, and any header without a guard such as `<cassert>`, are read
    /// again after the preamble. That must take the same branches, give no code, and leave every
    /// macro as it was.
    pub(super) fn check_second_reading(&self, prefix: &Prefix) -> Result<()> {
        // Even an identical redefinition moves the location that notes in diagnostics show.
        let is_set_once = |leading| self.macros().filter(|name| *name == leading).count() == 1;
        ensure!(
            prefix.leading_macros().all(is_set_once),
            "a macro that is defined before its headers is also set elsewhere"
        );
        let first = self.first_reading();
        let second = self.0.get(first.len() + SEPARATOR.len()..).unwrap_or(first);
        let is_branch = |line: &&[u8]| line.starts_with(BRANCH.as_bytes());
        let lines = |text| ByteSlice::lines(text).map(<[u8]>::trim_ascii);
        ensure!(
            lines(first).filter(is_branch).eq(lines(second).filter(is_branch)),
            "its headers change what an #if before them tests"
        );
        let macros_after = |text| {
            let mut macros: HashMap<_, _> = lines(text).filter_map(macro_set_by).collect();
            macros.retain(|_, body| body.is_some_and(|it| !it.ends_with(UNSET.as_bytes())));
            macros
        };
        let is_silent =
            |line: &[u8]| line.is_empty() || is_branch(&line) || macro_set_by(line).is_some();
        ensure!(
            lines(second).all(is_silent) && macros_after(&self.0[..]) == macros_after(first),
            "one of its headers has no include guard"
        );
        Ok(())
    }
}

/// Adds a word to each branch of `text`.
fn with_markers(text: &[u8]) -> Vec<u8> {
    let marked = text.lines_with_terminator().enumerate().map(|(number, line)| {
        let starts_branch = line.starts_with(b"#if") || line.starts_with(b"#el");
        let marker = if starts_branch { format!("{BRANCH}{number}\n") } else { String::new() };
        [line, marker.as_bytes()].concat()
    });
    marked.flatten().collect()
}

/// The name of a macro, and its definition unless the line removes it.
fn macro_set_by(line: &[u8]) -> Option<(&[u8], Option<&[u8]>)> {
    let line = line.trim_ascii();
    let definition = line.strip_prefix(b"#define ");
    let rest = definition.or(line.strip_prefix(b"#undef "))?;
    Some((&rest[..rest.find_byteset(b"( ").unwrap_or(rest.len())], definition))
}
