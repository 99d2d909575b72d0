//! Preprocesses a source here, to learn which files its pass reads.

use std::collections::HashMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use bstr::ByteSlice;
use offcc_cache::{Cache, Observations, Run, Task};
use offcc_cc1::Meaning;
use offcc_remote::Digest;

use super::pragmas;
use crate::pass::{Pass, words};
use crate::remote_compiler;

pub(crate) struct Scan {
    /// Its observations include the device libraries.
    pub(super) run: Run,
    /// Of the preprocessed source.
    pub(super) text: Digest,
    pub(super) depfile: Option<Vec<u8>>,
}

impl Scan {
    /// `None` if the source has an error, or its pass may not see the same on a worker.
    pub(crate) fn of(cache: &mut Cache, pass: &Pass, task: &Task) -> Option<Self> {
        let command =
            pass.command_for(&words!["-E", "-dD", "-o", pass.output], &pass.options, pass.source);
        let run = cache.observe(task, command);
        let take = |path| fs::read(path).and_then(|text| fs::remove_file(path).map(|()| text)).ok();
        let (text, depfile) = (take(pass.output), pass.depfile.and_then(take));
        let (mut run, text) = (run.ok().filter(|run| run.output.status.success())?, text?);
        let libraries = pass.options.values(Meaning::LinkedBitcode).map(Path::new);
        run.observations.add(&cache.observe_probes(task, libraries));
        let is_reproducible = remote_compiler::can_reproduce(cache, &run.observations)
            && !needs_more_than_its_files(&text)
            && !has_ambiguous_files(&run.observations);
        is_reproducible.then(|| Self { run, text: Digest::of(&text), depfile })
    }
}

/// Whether the compile of the preprocessed `text` may depend on more than the scan has seen.
fn needs_more_than_its_files(text: &[u8]) -> bool {
    [".incbin", ".include \\\""].iter().any(|directive| text.contains_str(directive))
        || pragmas::may_do_more_in_compile(text)
}

/// Whether two files have one name in the overlay, which resolves `..` without following links.
fn has_ambiguous_files(observations: &Observations) -> bool {
    let mut files = HashMap::new();
    observations
        .data_files()
        .any(|file| *files.entry(without_dots(file.path())).or_insert(file.data()) != file.data())
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components().filter(|part| *part != Component::CurDir) {
        if part == Component::ParentDir && plain.file_name().is_some() {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}
