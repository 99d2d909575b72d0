//! Precompiles one prefix, and decides whether passes may start from it.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Output;

use anyhow::{Context, Result, ensure};
use borsh::{BorshDeserialize, BorshSerialize};
use offcc_cc1::Meaning;

use super::ast::Ast;
use super::audit::{self, Findings, UNKNOWN_LAYOUT};
use super::compiler::Compiler;
use super::macros::Preprocessed;
use super::variables::LazyVariables;
use super::words::{self, WordSet};
use super::{pragmas, probe, synthetic, text, warnings};
use crate::pass::{Pass, is_bitcode, words};
use crate::pch;

/// The value of `PWD` for `-emit-pch`. Clang prefixes relative names with it, so they can be
/// recognised and restored.
const PWD_MARKER: &str = "/proc/self/cwd";

/// What is stored beside a precompiled header.
#[derive(Default, BorshSerialize, BorshDeserialize)]
pub(super) struct Metadata {
    /// Why the prefix was not precompiled. If this is set, the other fields are empty.
    pub(super) refusal: Option<String>,
    /// Every word in the flags and the headers.
    pub(super) words: WordSet,
    pub(super) depfile: Vec<u8>,
    pub(super) warnings: Vec<u8>,
    pub(super) parse_milliseconds: u64,
    pub(super) lazy_variables: LazyVariables,
    pub(super) needs_va_list: bool,
    /// The number of dynamic initialisers that every pass from the preamble emits.
    pub(super) initialisers: u64,
    /// Set if the headers leave a `#pragma diagnostic push` open, since Clang does not save that
    /// stack. It holds the words with which a later file could pop it.
    pub(super) popping_words: Option<WordSet>,
}

impl Metadata {
    /// Whether the file at `path`, which a pass reads after the preamble, may need compiler state
    /// that a precompiled header does not save.
    pub(super) fn is_ruled_out_by(&self, pass: &Pass, path: &Path) -> bool {
        let is_users = !pass.is_toolchain_header(path);
        if !is_users && self.popping_words.is_none() {
            return false;
        }
        let Ok(text) = fs::read(path) else { return true };
        let may_pop = |popping: &WordSet| words::of(&text).any(|word| popping.has(word));
        is_users && text::needs_unsaved_state(&text)
            || self.popping_words.as_ref().is_some_and(may_pop)
    }

    pub(super) fn refused(reason: String) -> Self {
        Self { refusal: Some(reason), ..Self::default() }
    }
}

/// Writes the precompiled header to `file`. An error is the reason for refusing it, worded to
/// follow "a preamble was refused:".
pub(super) fn build(compiler: &mut Compiler, file: &Path) -> Result<Metadata> {
    // The cheap checks come first.
    let preprocessed = Preprocessed::of(compiler)?;
    let diagnostics = pragmas::check(preprocessed.first_reading(), compiler.pass.has_openmp())?;
    let has_other_directives = !compiler.prefix.without_includes().text.is_empty();
    if has_other_directives {
        preprocessed.check_conditions(compiler.prefix)?;
        preprocessed.check_second_reading(compiler.prefix)?;
    }

    let depfile = compiler.scratch.join("preamble.d");
    let warnings = precompile(compiler, file, &depfile)?;
    let parse_milliseconds = compiler.last_time.as_millis() as u64;

    let mut bytes = fs::read(file)?;
    let mut for_dump = bytes.clone();
    check_presumed_names(&bytes, &restore_names(compiler, &mut for_dump)?)?;
    let (words, mut macros) = read_headers(compiler)?;

    let dump = dump_ast(compiler, for_dump, file)?;
    let Findings { lazy_variables, needs_va_list, guarded } =
        audit::audit(&mut bytes, &Ast::parse(&dump)?, compiler.pass, &diagnostics.enabled)?;
    drop(dump);
    restore_names(compiler, &mut bytes)?;
    fs::write(file, bytes)?;

    macros.extend(preprocessed.macros().map(Vec::from));
    macros.retain(|name| text::is_probed(name));
    let loading = synthetic::flags_to_load(file, needs_va_list);
    probe::check_poison(compiler, file, &loading, &guarded)?;
    let probed = probe::check(compiler, &loading, &macros, &warnings)?;
    if probed.reads_again && !has_other_directives {
        preprocessed.check_second_reading(compiler.prefix)?;
    }

    let own_name = compiler.prefix.source_name();
    let depfile = offcc_depfile::extend(&fs::read(depfile)?, b"", &own_name, b"", false);
    Ok(Metadata {
        refusal: None,
        words,
        depfile,
        warnings,
        parse_milliseconds,
        lazy_variables,
        needs_va_list,
        initialisers: probed.initialisers,
        popping_words: (diagnostics.is_left_pushed)
            .then(|| preprocessed.leading_to_diagnostic_pragmas()),
    })
}

/// Runs `-emit-pch`, and returns the warnings that it printed.
fn precompile(compiler: &mut Compiler, file: &Path, depfile: &Path) -> Result<Vec<u8>> {
    let mut more = Vec::from(words!["-emit-pch", "-fno-pch-timestamp", "-o", file]);
    more.extend(words!["-dependency-file", depfile, "-MT", "preamble"]);
    let text = synthetic::write_beside(file, compiler.prefix, compiler.pass)?;
    let mut command = compiler.command_for_text(compiler.options, &more, &text)?;
    command.env("PWD", PWD_MARKER);
    let Output { stdout, stderr, .. } = compiler.run(command)?;
    let has_rewritten_paths =
        !stderr.is_empty() && compiler.pass.has(Meaning::AbsolutePathsInDiagnostics);
    ensure!(
        stdout.is_empty()
            && !has_rewritten_paths
            && warnings::can_be_joined(&stderr, &compiler.prefix.source_name()),
        "the directives that include its headers raise warnings"
    );
    Ok(stderr)
}

/// Checks the text of the headers. Returns their words, and the macros that they may name in
/// `#pragma push_macro`.
fn read_headers(compiler: &Compiler) -> Result<(WordSet, BTreeSet<Vec<u8>>)> {
    let flags = Vec::from_iter(compiler.options.words().map(OsStr::as_bytes)).join(&b' ');
    let mut texts = vec![flags, compiler.prefix.text.clone()];
    for path in compiler.observations.data_files().map(|it| it.path()).filter(|it| !is_bitcode(it))
    {
        let text = fs::read(path)?;
        if !compiler.pass.is_toolchain_header(path) {
            ensure!(
                !compiler.pass.has_concepts(),
                "C++20 precompiles only the toolchain's headers"
            );
            ensure!(
                !text::needs_unsaved_state(&text),
                "its headers need compiler state that is not saved"
            );
        }
        texts.push(text);
    }
    let mut pushed = BTreeSet::new();
    texts.iter().try_for_each(|text| text::add_pushed_macros(text, &mut pushed))?;
    let words = texts.iter().flat_map(|text| words::of(text)).collect();
    text::check_words(&words)?;
    Ok((words, pushed))
}

/// The output of `-ast-dump-all` for the precompiled header `bytes`, with each declaration's ID
/// as its column. Overwrites `file`.
fn dump_ast(compiler: &mut Compiler, mut bytes: Vec<u8>, file: &Path) -> Result<Vec<u8>> {
    // The dump repeats the file's name for each declaration, so make it short.
    const NAMING: &str = "#line 1 \"i\"\n";
    let columns = pch::show_ids_as_columns(&mut bytes, NAMING.len() as u64);
    let source = compiler.scratch.join("ids.h");
    // Without the final newline, Clang would scan from the start of the line for each column.
    let line = " ".repeat(columns.context(UNKNOWN_LAYOUT)? as usize);
    fs::write(&source, format!("{NAMING}{line}\n"))?;
    fs::write(file, bytes)?;
    let options = compiler.options.without(&[Meaning::Colours]);
    let loading = synthetic::flags_to_load(file, false);
    let more = Vec::from_iter(loading.iter().map(|it| &**it).chain(words!["-ast-dump-all", "-w"]));
    let command = compiler.pass.command_for(&more, &options, &source);
    Ok(compiler.run(command).context(UNKNOWN_LAYOUT)?.stdout)
}

/// Restores the spelling of the headers' paths, and returns those that were right. Clang stores
/// normalised absolute paths, which would reach `__builtin_FILE`, the names of lambdas and line
/// tables.
fn restore_names(compiler: &Compiler, file: &mut Vec<u8>) -> Result<Vec<Vec<u8>>> {
    let tidy = |path: &Path| PathBuf::from_iter(Path::new(PWD_MARKER).join(path).components());
    let mut spellings = HashMap::new();
    for path in compiler.observations.data_files().map(|file| file.path()) {
        spellings.entry(tidy(path)).or_insert(path.as_os_str().as_bytes());
    }
    let own_name = tidy(&compiler.source_path());
    let (mut unchanged, mut all_known) = (Vec::new(), true);
    pch::change_sources(file, |source| {
        let stored = Path::new(OsStr::from_bytes(&source.name));
        match spellings.get(stored) {
            _ if stored == own_name => {
                (source.name, source.is_overridden) = (synthetic::STORED_NAME.into(), true);
            }
            Some(&name) if name == source.name => unchanged.push(source.name.clone()),
            Some(&name) => source.name = name.into(),
            None => all_known = false,
        }
    })
    .context(UNKNOWN_LAYOUT)?;
    ensure!(all_known, "Clang names a header that it was not seen to read");
    Ok(unchanged)
}

/// Clang makes the names in `#line` absolute too, and those cannot be restored. `unchanged` is the
/// result of [`restore_names`].
fn check_presumed_names(file: &[u8], unchanged: &[Vec<u8>]) -> Result<()> {
    let is_kept = |name: &Vec<u8>| {
        name.ends_with(b"<built-in>")
            || name.ends_with(b"<command line>")
            || unchanged.contains(name)
    };
    ensure!(
        pch::presumed_names(file).context(UNKNOWN_LAYOUT)?.iter().all(is_kept),
        "a header has #line, or has a relative path and is a system header by pragma"
    );
    Ok(())
}
