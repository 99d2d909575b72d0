//! Looks for OpenMP directives whose effect a precompiled header loses.

use anyhow::{Result, ensure};
use bstr::ByteSlice;

use super::build::Builder;
use crate::pass::words;

const ATTRIBUTES: [&str; 3] = ["omp::directive", "omp::sequence", "using omp"];

pub(super) fn check(builder: &mut Builder) -> Result<()> {
    if !["-fopenmp", "-fopenmp-simd"].iter().any(|flag| builder.pass.order.has(flag)) {
        return Ok(());
    }
    // Macros may spell any part of a directive.
    let command = builder.command(builder.settings, &words!["-E", "-P", "-w", "-o", "-"], b"")?;
    let text = builder.run(command)?.stdout;
    let directives = || {
        let rests =
            text.lines().filter_map(|it| it.trim_ascii_start().strip_prefix(b"#pragma omp"));
        rests.map(<[u8]>::trim_ascii_start)
    };
    ensure!(
        !directives().any(offloads) && !ATTRIBUTES.iter().any(|it| text.contains_str(it)),
        "its headers have OpenMP target regions"
    );
    ensure!(
        !directives().any(has_free_text_selector),
        "its headers choose an OpenMP variant by instruction set or device"
    );
    Ok(())
}

/// Only parsing registers a target region or a requirement.
fn offloads(directive: &[u8]) -> bool {
    directive.starts_with(b"target")
        || directive.contains_str("requires")
        || directive.contains_str("metadirective")
}

/// Clang saves which selectors a variant has, but not the text that these take.
fn has_free_text_selector(directive: &[u8]) -> bool {
    let mut words = directive.split(|byte| !super::text::is_in_word(byte));
    directive.contains_str("variant") && words.any(|word| matches!(word, b"isa" | b"device_num"))
}
