//! `offcc embed`: the step that lets the host pass run before the device image exists.

use std::ffi::OsString;
use std::io::Write;

use anyhow::{Context, Result, ensure};
use offcc_cli::commands;
use offcc_formats::elf::{self, Elf};

use crate::flags::Flags;
use crate::input::Input;
use crate::output;

/// Replaces a placeholder in a host object with the device image.
pub fn embed(args: &[OsString], out: &mut dyn Write) -> Result<()> {
    let Some(flags) = Flags::parse(commands::embed(), args, out)? else { return Ok(()) };
    let destination = flags.required("o");
    let placeholder = Input::open(flags.required("placeholder"))?;
    ensure!(!placeholder.bytes().is_empty(), "the placeholder {} is empty", placeholder.name());
    let image = Input::open(flags.required("image"))?;
    let host = Input::open(flags.required("FILE"))?;
    let cannot_embed = || format!("cannot embed the image in {}", host.name());
    let object = Elf::parse(host.region()).with_context(cannot_embed)?;
    output::write(destination, out, |file| {
        elf::replace_placeholder(file, &object, placeholder.bytes(), image.bytes())
    })
    .with_context(cannot_embed)
}
