//! Reads what `clang -###` prints.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use crate::tool_command::{Extractor, has_stand_in};
use crate::{ClangRelease, Tool, ToolCommand};

/// Starts of the lines with which Clang describes itself, after the version line.
const BANNER: [&str; 8] = [
    "Target: ",
    "Thread model: ",
    "InstalledDir: ",
    "Build config: ",
    "Configuration file: ",
    "System configuration file directory: ",
    "User configuration file directory: ",
    " (in-process)",
];

/// The output of `clang -###` for one command line.
#[derive(Debug, Default)]
pub struct QueryOutput {
    /// `None` if the program did not say that it is Clang.
    pub release: Option<ClangRelease>,
    pub host_triple: String,
    /// Clang's version and installation, which `-v` shows.
    pub banner: Vec<u8>,
    /// Clang's warnings and errors about the flags.
    pub diagnostics: Vec<u8>,
    pub commands: Vec<ToolCommand>,
}

impl QueryOutput {
    pub fn parse(stderr: &[u8]) -> Self {
        let mut output = Self::default();
        let mut extractor = Extractor::default();
        let mut is_usable = true;
        for line in lines(stderr) {
            match line {
                Line::Command(words) if output.is_unknown_release() => {
                    is_usable &=
                        words.get(1).is_none_or(|it| it != "-cc1") || ends_as_known(&words);
                    let command = extractor.extract(words);
                    is_usable &= command.as_ref().is_some_and(|command| {
                        is_safe_in_unknown_release(command.tool)
                            && !extractor.still_names_temporary(command)
                    });
                    output.commands.extend(command);
                }
                Line::Command(words) => output.commands.extend(extractor.extract(words)),
                Line::Text(text) => output.add_text(text),
            }
        }
        if !is_usable {
            // With no commands, planning fails, and Clang runs the whole command itself.
            output.commands.clear();
        }
        output
    }

    /// Replaces the stand-in file names of a shared query with the real `names`. `None` if Clang
    /// derived something else from a stand-in, such as the name of a side output.
    pub fn with_real_names(mut self, names: &[(OsString, OsString)]) -> Option<Self> {
        let is_real = self.commands.iter_mut().all(|command| command.restore_names(names));
        let is_clear = is_real && !self.commands.is_empty() && !has_stand_in(&self.diagnostics);
        is_clear.then_some(self)
    }

    fn is_unknown_release(&self) -> bool {
        self.release.is_some_and(|release| release.major_version > ClangRelease::NEWEST_VERSION)
    }

    fn add_text(&mut self, bytes: &[u8]) {
        let text = String::from_utf8_lossy(bytes);
        let version = text.split_once("clang version ").filter(|_| self.release.is_none());
        if let Some((_, version)) = version {
            self.release = version
                .split('.')
                .next()
                .and_then(|major| major.parse().ok())
                .map(ClangRelease::of);
        } else if let Some(triple) = text.strip_prefix(BANNER[0]) {
            self.host_triple = triple.trim_end().to_owned();
        } else if !BANNER.iter().any(|start| text.starts_with(start)) {
            return self.diagnostics.extend(bytes);
        }
        self.banner.extend(bytes);
    }
}

/// Whether a compiler command ends in `-x LANGUAGE INPUT`, with any `-o` right before that.
fn ends_as_known(words: &[OsString]) -> bool {
    let from_end = |flag| words.iter().rev().position(|word| word == flag);
    from_end("-x") == Some(2) && from_end("-o").is_none_or(|position| position == 4)
}

/// Whether offcc can plan this tool for a Clang newer than it knows. offcc replaces the packager
/// and the device link, and `clang -###` would not show a change in their file formats.
fn is_safe_in_unknown_release(tool: Tool) -> bool {
    !matches!(tool, Tool::Packager | Tool::LinkWrapper | Tool::HostLinker)
}

/// The commands in the output of `clang -###`, each as its words.
pub fn parse_commands(stderr: &[u8]) -> Vec<Vec<OsString>> {
    let commands = lines(stderr).filter_map(|line| match line {
        Line::Command(words) => Some(words),
        Line::Text(_) => None,
    });
    commands.collect()
}

enum Line<'a> {
    Command(Vec<OsString>),
    Text(&'a [u8]),
}

fn lines(mut rest: &[u8]) -> impl Iterator<Item = Line<'_>> {
    std::iter::from_fn(move || {
        let mut words = Vec::new();
        while let Some(quoted) = rest.strip_prefix(b" \"") {
            rest = quoted;
            words.push(unquote(&mut rest));
        }
        let text = rest.split_inclusive(|&byte| byte == b'\n').next()?;
        rest = &rest[text.len()..];
        Some(if words.is_empty() { Line::Text(text) } else { Line::Command(words) })
    })
}

/// Reads up to and past the closing quote. A word may hold line breaks.
fn unquote(rest: &mut &[u8]) -> OsString {
    let mut word = Vec::new();
    loop {
        let plain = rest.iter().position(|byte| matches!(byte, b'"' | b'\\')).unwrap_or(rest.len());
        word.extend_from_slice(&rest[..plain]);
        match &rest[plain..] {
            [b'\\', escaped, later @ ..] => {
                word.push(*escaped);
                *rest = later;
            }
            ending => {
                *rest = ending.get(1..).unwrap_or_default();
                return OsString::from_vec(word);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_keep_quotes_and_line_breaks() {
        let commands = parse_commands(b"note\n \"cc\" \"-DA=\\\"x\n \\\"y\\\\\" \"\"\n \"ld\"\n");
        assert_eq!(commands, [vec!["cc", "-DA=\"x\n \"y\\", ""], vec!["ld"]]);
    }

    #[test]
    fn the_banner_is_not_a_diagnostic() {
        let output = QueryOutput::parse(
            b"AMD clang version 20.0.0git\nTarget: aarch64-linux-gnu\nclang: warning: unused\n",
        );
        assert_eq!(output.release.unwrap().major_version, 20);
        assert_eq!(output.host_triple, "aarch64-linux-gnu");
        assert_eq!(output.diagnostics, b"clang: warning: unused\n");
    }
}
