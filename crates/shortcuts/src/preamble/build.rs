//! Precompiles one prefix, and decides whether passes may start from it.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use borsh::{BorshDeserialize, BorshSerialize};
use bstr::ByteSlice;
use offcc_cache::{Cache, Observations, Task};
use offcc_cc1::{Args, Meaning};

use super::ast::Ast;
use super::audit::{self, UNKNOWN_LAYOUT};
use super::macros::Preprocessed;
use super::variables::LazyVariables;
use super::walk::Prefix;
use super::words::{self, Words};
use super::{pragmas, probe, text};
use crate::pass::{Pass, is_bitcode, words};
use crate::pch;

/// Clang wants every source of a precompiled header to exist, so this stands for the made-up one.
pub(super) const NO_FILE: &[u8] = b"/dev/null";
/// Clang makes relative names absolute with `PWD`. This value shows which ones it did that to.
const ANY_FOLDER: &str = "/proc/self/cwd";

/// What is stored beside a precompiled header.
#[derive(Default, BorshSerialize, BorshDeserialize)]
pub(super) struct Facts {
    /// Why there is no header.
    pub(super) refusal: Option<String>,
    pub(super) text: Words,
    pub(super) depfile: Vec<u8>,
    pub(super) warnings: Vec<u8>,
    pub(super) parse_milliseconds: u64,
    pub(super) lazy_variables: LazyVariables,
    /// How many dynamic initialisers it has whatever the source is.
    pub(super) initialisers: u64,
    /// If it leaves a diagnostic state pushed, which is not saved: the words that could pop it.
    pub(super) popping_words: Option<Words>,
}

impl Facts {
    /// Whether the file at `path`, which a pass reads after the preamble, may need what that has lost.
    pub(super) fn is_ruled_out_by(&self, pass: &Pass, path: &Path) -> bool {
        let is_own = !pass.is_toolchain_header(path);
        let rules_out = |text: Vec<u8>| {
            let may_pop = |popping: &Words| words::of(&text).any(|word| popping.has(word));
            is_own && text::looks_back(&text) || self.popping_words.as_ref().is_some_and(may_pop)
        };
        (is_own || self.popping_words.is_some()) && fs::read(path).map_or(true, rules_out)
    }

    pub(super) fn refused(reason: String) -> Self {
        Self { refusal: Some(reason), ..Self::default() }
    }
}

/// Runs the compiler on made-up sources that start with a prefix.
pub(super) struct Builder<'a> {
    pub(super) cache: &'a mut Cache,
    pub(super) pass: &'a Pass<'a>,
    pub(super) task: &'a Task,
    /// The pass's own, without those that differ from file to file.
    pub(super) options: &'a Args<'a>,
    pub(super) prefix: &'a Prefix,
    pub(super) scratch: &'a Path,
    pub(super) observations: Observations,
    pub(super) last_time: Duration,
}

impl Builder<'_> {
    /// Writes the precompiled header to `file`, or fails with the reason as a clause.
    pub(super) fn build(&mut self, file: &Path) -> Result<Facts> {
        let depfile = self.scratch.join("preamble.d");
        let mut more = Vec::from(words!["-emit-pch", "-fno-pch-timestamp", "-o", file]);
        more.extend(words!["-dependency-file", &depfile, "-MT", "preamble"]);
        let ending = [self.prefix.undoing(), audit::epilogue(self.pass).into()].concat();
        let mut command = self.command(self.options, &more, &ending)?;
        command.env("PWD", ANY_FOLDER);
        let output = self.run(command)?;
        let (own_name, warnings) = (self.prefix.source_name(), output.stderr);
        let is_rewritten =
            !warnings.is_empty() && self.pass.has(Meaning::AbsolutePathsInDiagnostics);
        ensure!(
            output.stdout.is_empty()
                && !is_rewritten
                && super::warnings::can_be_joined(&warnings, &own_name),
            "the directives that include its headers raise warnings"
        );
        let parse_milliseconds = self.last_time.as_millis() as u64;

        let mut bytes = fs::read(file)?;
        let mut for_dump = bytes.clone();
        let respelled = self.restore_names(&mut for_dump)?;
        let (text, mut macros) = self.read_headers(&respelled)?;
        let preprocessed = Preprocessed::of(self)?;
        let diagnostics = pragmas::check(preprocessed.first_reading(), self.pass.has_openmp())?;

        let dump = self.dump(for_dump, file)?;
        let lazy_variables =
            audit::audit(&mut bytes, &Ast::parse(&dump)?, self.pass, &diagnostics.enabled)?;
        drop(dump);
        self.restore_names(&mut bytes)?;
        fs::write(file, bytes)?;

        macros.extend(preprocessed.macros().map(Vec::from));
        macros.retain(|name| text::is_probed(name));
        let probed = probe::check(self, file, &macros, &warnings)?;
        if probed.reads_again || self.prefix.switches().next().is_some() {
            preprocessed.check_second_reading(self.prefix)?;
        }

        let depfile = offcc_depfile::extend(&fs::read(depfile)?, b"", &own_name, b"", false);
        Ok(Facts {
            refusal: None,
            text,
            depfile,
            warnings,
            parse_milliseconds,
            lazy_variables,
            initialisers: probed.initialisers,
            popping_words: (diagnostics.is_left_pushed)
                .then(|| preprocessed.leading_to_diagnostic_pragmas()),
        })
    }

    /// Returns the words in the headers, and the macros that they may push. `respelled` has the
    /// headers whose names were put back.
    fn read_headers(&self, respelled: &[Vec<u8>]) -> Result<(Words, BTreeSet<Vec<u8>>)> {
        let flags = Vec::from_iter(self.options.words().map(OsStr::as_bytes)).join(&b' ');
        let mut texts = vec![flags, self.prefix.text.clone()];
        for path in self.observations.data_files().map(|it| it.path()).filter(|it| !is_bitcode(it))
        {
            let text = fs::read(path)?;
            let sets_own_name =
                || ["system_header", "#line", "# line"].iter().any(|word| text.contains_str(word));
            if respelled.iter().any(|name| name == path.as_os_str().as_bytes()) && sets_own_name() {
                bail!("a header with a relative path has #line or is a system header by pragma");
            }
            if !self.pass.is_toolchain_header(path) {
                ensure!(
                    !self.pass.has_concepts(),
                    "C++20 precompiles only the toolchain's headers"
                );
                ensure!(
                    !text::looks_back(&text),
                    "its headers ask after something that is not saved"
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

    /// Clang's dump of the precompiled header `bytes`, which is written to `file` for that.
    fn dump(&mut self, mut bytes: Vec<u8>, file: &Path) -> Result<Vec<u8>> {
        // Each declaration's line repeats this name.
        const NAMING: &str = "#line 1 \"i\"\n";
        let columns = pch::show_ids_as_columns(&mut bytes, NAMING.len() as u64);
        let source = self.scratch.join("ids.h");
        // Without the line's end, Clang would count each column from the start.
        let line = " ".repeat(columns.context(UNKNOWN_LAYOUT)? as usize);
        fs::write(&source, format!("{NAMING}{line}\n"))?;
        fs::write(file, bytes)?;
        let options = self.options.without(&[Meaning::Colours]);
        let more = words!["-include-pch", file, "-ast-dump-all", "-w"];
        let command = self.pass.command_for(&more, &options, &source);
        Ok(self.run(command).context(UNKNOWN_LAYOUT)?.stdout)
    }

    /// The compiler, on a source of the prefix and then `body`.
    pub(super) fn command(&self, options: &Args, more: &[&OsStr], body: &[u8]) -> Result<Command> {
        let (name, real) = (self.source_name(), self.scratch.join("preamble.h"));
        fs::write(&real, [&self.prefix.text, body].concat())?;
        // Only the main file's folder is spelled exactly as it is given.
        let remapping = [name.as_os_str(), real.as_os_str()].join(";".as_ref());
        let action = [more, &words!["-remap-file", &remapping]].concat();
        Ok(self.pass.command_for(&action, options, &name))
    }

    pub(super) fn run(&mut self, command: Command) -> Result<Output> {
        let run = self.cache.observe(self.task, command)?;
        self.observations.add(&run.observations);
        self.last_time = run.time;
        if let Some(uncacheable) = self.observations.uncacheable.take() {
            bail!(uncacheable);
        }
        ensure!(run.output.status.success(), "its headers do not compile alone");
        Ok(run.output)
    }

    fn source_name(&self) -> PathBuf {
        OsStr::from_bytes(&self.prefix.source_name()).into()
    }

    /// Clang stores each header under a tidied absolute name, which would then reach
    /// `__builtin_FILE`, the names of lambdas and line tables. Returns the names put back.
    fn restore_names(&self, file: &mut Vec<u8>) -> Result<Vec<Vec<u8>>> {
        let tidy = |path: &Path| PathBuf::from_iter(Path::new(ANY_FOLDER).join(path).components());
        let mut spellings = HashMap::new();
        for path in self.observations.data_files().map(|file| file.path()) {
            spellings.entry(tidy(path)).or_insert(path.as_os_str().as_bytes());
        }
        let own_name = tidy(&self.source_name());
        let (mut respelled, mut all_known) = (Vec::new(), true);
        pch::change_sources(file, |source| {
            let stored = Path::new(OsStr::from_bytes(&source.name));
            match spellings.get(stored) {
                _ if stored == own_name => (source.name, source.size) = (NO_FILE.into(), 0),
                Some(&name) if name == source.name => {}
                Some(&name) => {
                    source.name = name.into();
                    respelled.push(name.into());
                }
                None => all_known = false,
            }
        })
        .context(UNKNOWN_LAYOUT)?;
        ensure!(all_known, "Clang names a header that it was not seen to read");
        Ok(respelled)
    }
}
