//! Reads offcc's `--help` texts, the one source of the man page, completions and other names.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::process::Run;

pub(super) struct Program {
    pub(super) help: Help,
    pub(super) subcommands: Vec<Subcommand>,
}

pub(super) struct Subcommand {
    pub(super) name: String,
    /// What the program's own help says of it.
    pub(super) summary: String,
    pub(super) help: Help,
}

pub(super) struct Help(pub(super) Vec<Line>);

#[derive(Debug, PartialEq)]
pub(super) enum Line {
    Blank,
    Heading(String),
    /// One way to call the program, in a paragraph that starts with `Usage: `.
    Usage(String),
    /// An indented line of two columns.
    Row {
        term: String,
        meaning: String,
    },
    Prose(String),
}

impl Program {
    pub(super) fn ask(offcc: &Path) -> Result<Self> {
        let help = Help::parse(&Command::new(offcc).arg("--help").read()?);
        let mut subcommands = Vec::<Subcommand>::new();
        for (term, summary) in help.commands() {
            let name = term.split(' ').next().unwrap_or(term).to_owned();
            if subcommands.iter().all(|known| known.name != name) {
                let help = Help::parse(&Command::new(offcc).args([&name, "--help"]).read()?);
                subcommands.push(Subcommand { name, summary: summary.into(), help });
            }
        }
        ensure!(!subcommands.is_empty(), "`offcc --help` lists no subcommands");
        Ok(Self { help, subcommands })
    }
}

impl Subcommand {
    pub(super) fn takes_clangs_flags(&self) -> bool {
        ["doctor", "hipcc"].contains(&self.name.as_str())
    }

    /// The programs whose names it answers to: those after "in place of" in its summary.
    pub(super) fn replaces(&self) -> impl Iterator<Item = &str> {
        let names = self.summary.strip_prefix("in place of ");
        names.into_iter().flat_map(|names| names.split(" and "))
    }

    /// The words that may come straight after its name, as `stats` does in `offcc cache stats`.
    pub(super) fn verbs(&self) -> Vec<&str> {
        let start = format!("offcc {} ", self.name);
        let calls = self.help.0.iter().filter_map(|line| match line {
            Line::Usage(call) | Line::Row { term: call, .. } => call.strip_prefix(&start),
            _ => None,
        });
        let calls = calls.chain(self.help.commands().map(|(term, _)| term));
        let choices = calls.flat_map(|call| call.split(' ').next().unwrap_or(call).split('|'));
        let words = choices.map(|word| word.trim_matches(['[', ']']));
        distinct(words.filter(|word| word.starts_with(|first: char| first.is_ascii_lowercase())))
    }
}

impl Help {
    fn parse(text: &str) -> Self {
        let mut lines = Vec::new();
        for line in text.lines() {
            let content = line.trim();
            let indent = line.len() - line.trim_start().len();
            let call = content.strip_prefix("Usage: ").or(content.strip_prefix("usage: "));
            let next = match (lines.last_mut(), call) {
                _ if content.is_empty() => Line::Blank,
                (_, Some(call)) => Line::Usage(call.into()),
                (Some(Line::Usage(_)), _) if indent > 0 => Line::Usage(content.into()),
                (Some(Line::Row { meaning, .. }), _) if indent > 2 => {
                    *meaning = format!("{meaning} {content}").trim().into();
                    continue;
                }
                _ if indent > 0 => {
                    let (term, meaning) = content.split_once("  ").unwrap_or((content, ""));
                    Line::Row { term: term.into(), meaning: meaning.trim().into() }
                }
                (None | Some(Line::Blank), _) if content.ends_with(':') => {
                    Line::Heading(content.trim_end_matches(':').into())
                }
                _ => Line::Prose(content.into()),
            };
            lines.push(next);
        }
        Self(lines)
    }

    /// Each flag in the first column, up to and with its `=`.
    pub(super) fn flags(&self) -> Vec<&str> {
        let words = self.0.iter().filter_map(row).flat_map(|(term, _)| term.split([' ', ',']));
        let flags = words.filter(|word| word.starts_with('-'));
        let flags = flags.filter_map(|flag| flag.split('[').next()?.split_inclusive('=').next());
        distinct(flags.chain(["--help"]))
    }

    /// The rows under a heading such as "Subcommands".
    fn commands(&self) -> impl Iterator<Item = (&str, &str)> {
        let paragraphs = self.0.split(|line| *line == Line::Blank);
        let lists = paragraphs.filter(|lines| {
            matches!(lines.first(), Some(Line::Heading(it)) if it.to_lowercase().contains("commands"))
        });
        lists.flatten().filter_map(row)
    }
}

fn row(line: &Line) -> Option<(&str, &str)> {
    match line {
        Line::Row { term, meaning } => Some((term, meaning)),
        _ => None,
    }
}

fn distinct<'a>(words: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut words = Vec::from_iter(words);
    words.sort();
    words.dedup();
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    const HELP: &str = "\
Usage: offcc store list|drop [--all]
       offcc store FILE

offcc store keeps things, and -x is no flag.

Commands:
  move NAME  to the attic

Options:
  -o FILE, --into=[DIR/]FILE
              Where, as with -y
  --zip[=N]   Smaller
";

    #[test]
    fn flags_verbs_and_names_come_from_their_places_and_not_from_prose() {
        let summary = "in place of a-b and c".into();
        let store = Subcommand { name: "store".into(), summary, help: Help::parse(HELP) };
        assert_eq!(store.help.flags(), ["--help", "--into=", "--zip", "-o"]);
        assert_eq!(store.verbs(), ["drop", "list", "move"]);
        assert_eq!(Vec::from_iter(store.replaces()), ["a-b", "c"]);
        let wrapped = ("-o FILE, --into=[DIR/]FILE", "Where, as with -y");
        assert!(store.help.0.iter().any(|line| row(line) == Some(wrapped)));
    }
}
