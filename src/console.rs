//! What the user sees: our own messages, and the output of jobs.

mod diagnostic;
mod live;
mod merge;
mod relay;

use std::io::{self, IsTerminal, Write};
use std::{env, fmt};

use bytesize::ByteSize;

pub(crate) use diagnostic::without_repeats;
pub(crate) use live::Live;
pub(crate) use relay::Relay;

/// A failure whose message is already on the screen.
#[derive(Debug)]
pub(crate) struct Reported {
    pub(crate) exit_code: u8,
}

impl Reported {
    pub(crate) const FAILURE: Self = Self { exit_code: 1 };
}

impl fmt::Display for Reported {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the errors above")
    }
}

impl std::error::Error for Reported {}

/// Prints a line in Clang's style: `offcc: error: ...`.
pub(crate) fn say(severity: &str, message: impl fmt::Display) {
    to_stderr(format!("offcc: {severity}: {message}\n").as_bytes());
}

/// There is nowhere to report that standard error is closed, and the build can do without it.
pub(crate) fn to_stderr(bytes: &[u8]) {
    if !bytes.is_empty() {
        live::erase();
        let _ = io::stderr().write_all(bytes);
    }
}

pub(crate) fn size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

/// Whether Clang would colour its diagnostics if it wrote them where we do.
pub(crate) fn wants_colour() -> bool {
    let is_set = |name, test: fn(&str) -> bool| env::var(name).is_ok_and(|value| test(&value));
    io::stderr().is_terminal()
        && is_set("TERM", |term| term != "dumb")
        && !is_set("NO_COLOR", |value| !value.is_empty())
}

/// Whether the error only says that our output's reader has gone, as in `offcc -E a.cu | head`.
pub(crate) fn reader_left(error: &anyhow::Error) -> bool {
    let cause = error.root_cause().downcast_ref::<io::Error>();
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
