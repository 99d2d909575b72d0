//! The wheel. It holds no Python: pip puts the binary itself on `PATH`.

use std::env::consts::ARCH;
use std::fs;
use std::path::Path;

use anyhow::Result;

use super::VERSION;
use crate::process::Run;
use crate::setup;
use crate::workspace::root;

const LICENCES: [&str; 2] = ["LICENSE-APACHE", "LICENSE-MIT"];

/// Packs the archive's files in `prefix` into a wheel in `folder`, and returns its name.
pub(super) fn pack(prefix: &Path, folder: &Path) -> Result<String> {
    let (name, tag) = (format!("offcc-{VERSION}"), format!("py3-none-manylinux_2_28_{ARCH}"));
    let contents = folder.join("wheel");
    let data = contents.join(format!("{name}.data"));
    copy_files(&prefix.join("bin"), &data.join("scripts"))?;
    copy_files(&prefix.join("share"), &data.join("data/share"))?;

    let info = contents.join(format!("{name}.dist-info"));
    fs::create_dir_all(info.join("licenses"))?;
    for licence in LICENCES {
        fs::copy(root().join(licence), info.join("licenses").join(licence))?;
    }
    fs::write(info.join("METADATA"), metadata()?)?;
    let format = "Wheel-Version: 1.0\nGenerator: xtask\nRoot-Is-Purelib: false";
    fs::write(info.join("WHEEL"), format!("{format}\nTag: {tag}\n"))?;
    // This adds RECORD.
    setup::wheel().args(["pack", "--dest-dir"]).arg(folder).arg(contents).read()?;
    Ok(format!("{name}-{tag}.whl"))
}

fn metadata() -> Result<String> {
    let summary = offcc_cli::commands::offcc().get_about().cloned().unwrap_or_default();
    let licence = env!("CARGO_PKG_LICENSE");
    let licence_files = LICENCES.map(|name| format!("License-File: {name}\n")).concat();
    let readme = fs::read_to_string(root().join("README.md"))?;
    Ok(format!(
        "Metadata-Version: 2.4\nName: offcc\nVersion: {VERSION}\nSummary: {summary}\n\
        License-Expression: {licence}\n{licence_files}\
        Description-Content-Type: text/markdown\n\n{readme}"
    ))
}

/// A wheel cannot hold links, so each becomes a copy.
fn copy_files(from: &Path, to: &Path) -> Result<()> {
    if from.is_file() {
        return Ok(fs::copy(from, to).map(drop)?);
    }
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        copy_files(&from.join(&name), &to.join(&name))?;
    }
    Ok(())
}
