//! Command lines as LLVM's tools take them: one or two dashes, `--switch=false` and `@file`.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::str::FromStr;

use anyhow::{Context, Result, bail};
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

/// As in LLVM, a flag may be repeated; where one value is wanted, the last wins.
pub(crate) struct Flags(ArgMatches);

impl Flags {
    /// Respells each flag as `--name=value` for clap, which knows no long flag with one dash.
    /// Returns `None` once it has answered `--help` or `--version`.
    pub(crate) fn parse(
        command: Command,
        args: &[OsString],
        out: &mut dyn Write,
    ) -> Result<Option<Self>> {
        let (mut words, mut operands) = (Vec::new(), Vec::new());
        let mut args = offcc_options::expand_response_files(args)?.into_iter();
        while let Some(arg) = args.next() {
            let (name, value) = match arg.as_bytes() {
                b"--" => break,
                [b'-', b'-', text @ ..] => split_at_equals(text),
                [b'-', text @ ..] if !text.is_empty() => split_at_equals(text),
                _ => {
                    operands.push(arg);
                    continue;
                }
            };
            if matches!(name, b"h" | b"help" | b"help-list" | b"help-hidden") {
                offcc_cli::parse(command, &["--help".into()], out)?;
                return Ok(None);
            } else if name == b"version" {
                writeln!(out, "offcc {}", env!("CARGO_PKG_VERSION"))?;
                return Ok(None);
            }
            let flag = command.get_arguments().find(|flag| is_named(flag, name));
            let flag = flag.with_context(|| format!("unknown argument: '{}'", arg.display()))?;
            let name = spelling(flag.get_id().as_str());
            let value = match value {
                Some(value) => OsString::from_vec(value.into()),
                None if !flag.get_action().takes_values() => "true".into(),
                None => args.next().with_context(|| format!("argument to '{name}' is missing"))?,
            };
            words.push([name.as_ref(), value.as_os_str()].join(OsStr::new("=")));
        }
        words.push("--".into());
        words.extend(operands.into_iter().chain(args));
        // Each switch was respelt as `--name=true` or `--name=false`, so clap must accept a value.
        let command = command.mut_args(|flag| match flag.get_action() {
            ArgAction::SetTrue => {
                flag.action(ArgAction::Append).value_parser(value_parser!(OsString))
            }
            _ => flag,
        });
        Ok(offcc_cli::parse(command, &words, out)?.map(Self))
    }

    pub(crate) fn all(&self, name: &str) -> impl Iterator<Item = &OsStr> {
        self.0.get_raw(name).into_iter().flatten()
    }

    pub(crate) fn last(&self, name: &str) -> Option<&OsStr> {
        self.all(name).last()
    }

    pub(crate) fn required(&self, name: &str) -> &OsStr {
        self.last(name).expect("clap checks that a required argument is there")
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
}

fn is_named(flag: &Arg, name: &[u8]) -> bool {
    let mut names = flag.get_aliases().into_iter().flatten().chain([flag.get_id().as_str()]);
    !flag.is_positional() && names.any(|known| known.as_bytes() == name)
}

pub(crate) fn split_at_equals(text: &[u8]) -> (&[u8], Option<&[u8]>) {
    let mut parts = text.splitn(2, |&byte| byte == b'=');
    (parts.next().unwrap_or_default(), parts.next())
}

pub(crate) fn invalid(name: &str, value: &OsStr) -> String {
    format!("invalid value '{}' for '{}'", value.display(), spelling(name))
}

fn spelling(name: &str) -> String {
    format!("{}{name}", if name.len() == 1 { "-" } else { "--" })
}
