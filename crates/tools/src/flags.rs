//! Command lines as LLVM's tools take them: one or two dashes, and a value after `=` or a space.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::str::FromStr;

use anyhow::{Context, Result, bail};

/// A tool's command line, and the source of its `--help`.
pub(crate) struct Syntax {
    pub(crate) usage: &'static str,
    /// Name, the value's placeholder (empty for a switch), and help.
    pub(crate) flags: &'static [(&'static str, &'static str, &'static str)],
}

#[derive(Default)]
pub(crate) struct Flags {
    given: Vec<(&'static str, OsString)>,
    pub(crate) operands: Vec<OsString>,
}

impl Syntax {
    /// Returns `None` once it has answered `--help` or `--version`.
    pub(crate) fn parse(&self, args: &[OsString], out: &mut dyn Write) -> Result<Option<Flags>> {
        let mut flags = Flags::default();
        let mut args = offcc_options::expand_response_files(args)?.into_iter();
        while let Some(arg) = args.next() {
            let text = match arg.as_bytes() {
                b"--" => break,
                [b'-', b'-', text @ ..] => text,
                [b'-', text @ ..] if !text.is_empty() => text,
                _ => {
                    flags.operands.push(arg);
                    continue;
                }
            };
            let (name, value) = split_at_equals(text);
            match name {
                b"h" | b"help" | b"help-list" | b"help-hidden" => self.help(out)?,
                b"version" => writeln!(out, "offcc {}", env!("CARGO_PKG_VERSION"))?,
                _ => {
                    let flag = self.flags.iter().find(|flag| flag.0.as_bytes() == name);
                    let unknown = || format!("unknown argument: '{}'", arg.display());
                    let &(name, placeholder, _) = flag.with_context(unknown)?;
                    let value = match value.map(OsStr::from_bytes) {
                        Some(value) => value.into(),
                        None if placeholder.is_empty() => "true".into(),
                        None => args.next().with_context(|| missing_value(name))?,
                    };
                    flags.given.push((name, value));
                    continue;
                }
            }
            return Ok(None);
        }
        flags.operands.extend(args);
        Ok(Some(flags))
    }

    fn help(&self, out: &mut dyn Write) -> Result<()> {
        writeln!(out, "{}\n\nOptions:", self.usage)?;
        for (name, placeholder, help) in self.flags {
            let joint = if name.len() == 1 { " " } else { "=" };
            let joint = if placeholder.is_empty() { "" } else { joint };
            writeln!(out, "  {:<26} {help}", format!("{}{joint}{placeholder}", spelling(name)))?;
        }
        Ok(())
    }
}

impl Flags {
    pub(crate) fn all(&self, name: &str) -> impl Iterator<Item = &OsStr> {
        self.given.iter().filter(move |flag| flag.0 == name).map(|flag| flag.1.as_os_str())
    }

    /// All values, each split at its commas.
    pub(crate) fn list(&self, name: &str) -> Vec<&OsStr> {
        let parts = self.all(name).flat_map(|value| value.as_bytes().split(|&byte| byte == b','));
        parts.map(OsStr::from_bytes).collect()
    }

    pub(crate) fn last(&self, name: &str) -> Option<&OsStr> {
        self.all(name).last()
    }

    pub(crate) fn required(&self, name: &str) -> Result<&OsStr> {
        self.last(name).with_context(|| format!("'{}' is required", spelling(name)))
    }

    pub(crate) fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse = |value: &OsStr| {
            value.to_str().and_then(|text| text.parse().ok()).with_context(|| invalid(name, value))
        };
        self.last(name).map(parse).transpose()
    }

    pub(crate) fn switch(&self, name: &str) -> Result<bool> {
        let Some(value) = self.last(name) else { return Ok(false) };
        match value.to_ascii_lowercase().as_bytes() {
            b"true" | b"1" => Ok(true),
            b"false" | b"0" => Ok(false),
            _ => bail!(invalid(name, value)),
        }
    }

    pub(crate) fn at_most_operands(&self, count: usize) -> Result<()> {
        match self.operands.get(count) {
            Some(extra) => bail!("unexpected argument: '{}'", extra.display()),
            None => Ok(()),
        }
    }
}

pub(crate) fn split_at_equals(text: &[u8]) -> (&[u8], Option<&[u8]>) {
    let mut parts = text.splitn(2, |&byte| byte == b'=');
    (parts.next().unwrap_or_default(), parts.next())
}

pub(crate) fn invalid(name: &str, value: &OsStr) -> String {
    format!("invalid value '{}' for '{}'", value.display(), spelling(name))
}

fn missing_value(name: &str) -> String {
    format!("argument to '{}' is missing", spelling(name))
}

fn spelling(name: &str) -> String {
    format!("{}{name}", if name.len() == 1 { "-" } else { "--" })
}
