//! `offcc embed`: the step that lets the host pass run before the device image exists.

use std::ffi::OsString;
use std::io::Write;

use anyhow::{Context, Result, ensure};
use offcc_formats::elf::{self, Elf};

use crate::flags::Syntax;
use crate::input::Input;
use crate::output;

const SYNTAX: Syntax = Syntax {
    usage: "Usage: offcc embed --placeholder=FILE --image=FILE -o FILE HOST_OBJECT\n\n\
        Puts a device image into a host object that was compiled with a placeholder for it.",
    flags: &[
        ("placeholder", "FILE", "What the compiler embedded: a short, unique run of bytes"),
        ("image", "FILE", "What takes its place"),
        ("o", "FILE", "The object to write"),
    ],
};

/// Replaces a placeholder in a host object with the device image.
pub fn embed(args: &[OsString], out: &mut dyn Write) -> Result<()> {
    let Some(flags) = SYNTAX.parse(args, out)? else { return Ok(()) };
    flags.at_most_operands(1)?;
    let destination = flags.required("o")?;
    let placeholder = Input::open(flags.required("placeholder")?)?;
    ensure!(!placeholder.bytes().is_empty(), "the placeholder {} is empty", placeholder.name());
    let image = Input::open(flags.required("image")?)?;
    let host = Input::open(flags.operands.first().context("no host object")?)?;
    let cannot_embed = || format!("cannot embed the image in {}", host.name());
    let object = Elf::parse(host.region()).with_context(cannot_embed)?;
    output::write(destination, out, |file| {
        elf::replace_placeholder(file, &object, placeholder.bytes(), image.bytes())
    })
    .with_context(cannot_embed)
}
