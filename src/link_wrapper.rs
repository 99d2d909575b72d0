//! `offcc link-wrapper`, which links device code and then runs the host linker.

use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::Result;

use offcc_link::Request;

use crate::console::{Relay, Reported};
use crate::{dispatch, environment};

pub(crate) fn run(args: &[OsString]) -> Result<()> {
    let answer = match args {
        [only] if only == "--help" || only == "-h" => Some(offcc_link::HELP),
        [only] if only == "--version" => Some(concat!("offcc ", env!("CARGO_PKG_VERSION"), "\n")),
        _ => None,
    };
    if let Some(text) = answer {
        return Ok(io::stdout().write_all(text.as_bytes())?);
    }
    let request = Request::parse(args)?;
    let runner = dispatch::link_runner(request.max_jobs())?;
    let mut relay = Relay::new(request.verbose());
    let offcc = environment::own_path()?;
    let mut linker_complained = false;
    let result = offcc_link::link(&request, &offcc, &runner, &mut |report| {
        linker_complained = offcc_link::is_host_link(report.subject) && !report.stderr.is_empty();
        relay.show(&report);
    });
    match result {
        // This stands in for the linker, so the driver above it says that the link failed.
        Err(error) if linker_complained && error.to_string().ends_with("exit code 1") => {
            Err(Reported::FAILURE.into())
        }
        result => result.and(relay.finish()),
    }
}
