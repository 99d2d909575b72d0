//! The kinds of command and argument that the subcommands are made of.

use std::ffi::OsString;

use clap::{Arg, ArgAction, Command, ValueHint, value_parser};

pub(super) fn command(name: &'static str, summary: &'static str) -> Command {
    let template = "{usage-heading} {usage}\n\n{about}\n\n{all-args}{after-help}";
    Command::new(name).about(summary).help_template(template)
}

/// Values are `OsString`s, because a file's name need not be UTF-8.
pub(super) fn operand(name: &'static str, help: &'static str) -> Arg {
    let arg = Arg::new(name).help(help).value_hint(ValueHint::AnyPath);
    arg.value_parser(value_parser!(OsString))
}

pub(super) fn option(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    operand(name, help).long(name).value_name(value).action(ArgAction::Append)
}

pub(super) fn list(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    option(name, value, help).value_delimiter(',')
}

pub(super) fn output(value: &'static str, help: &'static str) -> Arg {
    operand("o", help).short('o').value_name(value).action(ArgAction::Append)
}

pub(super) fn switch(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).help(help).action(ArgAction::SetTrue)
}
