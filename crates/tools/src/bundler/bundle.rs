//! Making a bundle.

use std::env;
use std::ffi::OsStr;
use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use offcc_formats::bundle::{self, CompressionOptions, EntryId};
use offcc_formats::elf::{self, Elf};

use super::{FileType, refuse_conflicts};
use crate::flags::Flags;
use crate::input::Input;
use crate::output;

pub(super) fn run(
    flags: &Flags,
    file_type: FileType,
    targets: &[EntryId],
    inputs: &[&OsStr],
    destination: &OsStr,
    out: &mut dyn Write,
) -> Result<()> {
    ensure!(file_type != FileType::Archive, "archives can only be unbundled");
    let host = targets.iter().position(EntryId::is_host);
    ensure!(
        host.is_some() || targets.iter().all(EntryId::is_hip),
        "expected one host target, got 0"
    );
    refuse_conflicts(targets)?;
    let alignment = flags.number("bundle-align")?.unwrap_or(1);
    let compression = compression(flags)?;

    let inputs = inputs.iter().map(Input::open).collect::<Result<Vec<_>>>()?;
    let ids: Vec<_> = targets.iter().map(EntryId::to_string).collect();
    let entries: Vec<_> =
        ids.iter().map(String::as_str).zip(inputs.iter().map(Input::bytes)).collect();
    if let (FileType::Object, Some(host)) = (file_type, host.map(|index| &inputs[index]))
        && host.bytes().starts_with(elf::MAGIC)
    {
        let object = Elf::parse(host.region()).with_context(|| host.name())?;
        return output::write(destination, out, |file| {
            bundle::write_object(file, &object, &entries)
        });
    }
    let write_plain = |file: &mut dyn Write| match file_type {
        FileType::Text(comment) => bundle::write_text(file, &entries, comment),
        _ => bundle::write_binary(file, &entries, alignment),
    };
    output::write(destination, out, |file| {
        let Some(options) = compression else { return write_plain(file) };
        let mut plain = Vec::new();
        write_plain(&mut plain)?;
        bundle::write_compressed(file, &plain, options)
    })
}

/// LLVM's bundler also takes these settings from the environment; a flag wins.
fn compression(flags: &Flags) -> Result<Option<CompressionOptions>> {
    let is_ignored =
        env::var_os("OFFLOAD_BUNDLER_IGNORE_ENV_VAR").is_some_and(|value| value == "1");
    let variable = |name| env::var(name).ok().filter(|value| !is_ignored && !value.is_empty());
    let by_default = variable("OFFLOAD_BUNDLER_COMPRESS").is_some_and(|value| value == "1");
    let has_flag = flags.last("compress").is_some();
    let compresses = if has_flag { flags.switch("compress")? } else { by_default };
    if !compresses {
        return Ok(None);
    }
    let mut options = CompressionOptions::default();
    options.level = match (flags.number("compression-level")?, variable(LEVEL)) {
        (None, Some(text)) => {
            Some(text.parse().with_context(|| format!("invalid {LEVEL} '{text}'"))?)
        }
        (level, _) => level,
    };
    options.version_3 = match variable(VERSION).as_deref() {
        None | Some("2") => false,
        Some("3") => true,
        Some(other) => bail!("invalid {VERSION} '{other}': expected 2 or 3"),
    };
    Ok(Some(options))
}

const LEVEL: &str = "OFFLOAD_BUNDLER_COMPRESSION_LEVEL";
const VERSION: &str = "COMPRESSED_BUNDLE_FORMAT_VERSION";
