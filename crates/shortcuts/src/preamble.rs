//! Starts a pass from a precompiled header of the includes with which its source starts.
//!
//! The source itself is compiled unchanged. It reaches those includes, finds that they have been
//! read, and skips them.

mod ast;
mod audit;
mod build;
mod classes;
mod compiler;
mod constants;
mod constructors;
mod debug_info;
mod decline;
mod deferred;
mod demand;
mod finder;
mod leading;
mod macros;
mod pragmas;
mod prefix;
mod private_fields;
mod probe;
mod prune;
mod suppressed;
mod synthetic;
mod text;
mod unnamed;
mod variables;
mod warnings;
mod words;

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use bstr::ByteSlice;
use offcc_cache::{Cache, Digest, Observations, Run};
use offcc_cc1::Meaning;
use offcc_formats::{Region, bitcode};

pub(crate) use decline::{Backoff, Decline};
pub(crate) use finder::{Finder, Lookup};

use crate::ir::Ir;
use crate::pass::{Pass, is_bitcode};
use build::Metadata;
use prefix::Prefix;
use warnings::HeaderWarnings;

/// Prefixes of the symbols that LLVM's back end and the device runtimes define.
const DEVICE_RUNTIME: [&str; 7] =
    ["llvm.", "__nvvm_", "__ockl_", "__ocml_", "__oclc_", "__kmpc_", "__omp_"];
/// Parts of the OpenMP symbols that end in a source offset. A preamble changes those offsets.
const NAMED_BY_OFFSET: [&str; 2] = ["reduction_size", "pl_cond"];

pub(crate) struct Preamble {
    /// Tells this precompiled header from all others.
    id: Digest,
    /// A link in the pass's scratch folder to the cache's file, for `-include-pch`.
    file: PathBuf,
    prefix: Prefix,
    metadata: Metadata,
    observations: Observations,
    /// The undefined symbols of the latest attempt that are not yet allowed.
    unverified_symbols: BTreeSet<Vec<u8>>,
    pub(crate) time_saved: Duration,
    /// Why a longer preamble in the cache cannot be used, as a clause.
    why_not_longer: Option<String>,
}

impl Preamble {
    /// A pass that fails is run again plainly, so it should give up at its first error.
    pub(crate) fn flags(&self) -> impl Iterator<Item = OsString> {
        synthetic::flags_to_load(&self.file, self.metadata.needs_va_list)
            .into_iter()
            .chain(["-Wfatal-errors".into()])
    }

    /// Which headers it holds, for messages.
    pub(crate) fn extent(&self) -> String {
        let extent = match self.prefix.last_include() {
            Some(place) => format!("the headers up to the #include at {}", place.as_bstr()),
            None => "only the headers that flags include".into(),
        };
        self.why_not_longer.iter().fold(extent, |extent, reason| format!("{extent}; {reason}"))
    }

    pub(crate) fn backoff_key(&self, cache: &Cache, pass: &Pass) -> Digest {
        cache.local_name(Digest::of_value(&("declines", &pass.job.subject, self.id)))
    }

    /// Names the undefined symbols that plain passes have had too, and which are therefore allowed.
    fn allowed_symbols_key(&self) -> Digest {
        Digest::of_value(&("accepted symbols", self.id))
    }

    /// Checks that a pass from this preamble may continue, given its unoptimised `ir` and the
    /// diagnostics that it has `printed` so far.
    ///
    /// Clang loads only the declarations that the source names, so a definition that is needed by
    /// its symbol alone stays undefined. An undefined symbol that may be such a definition declines
    /// the preamble until a plain pass has left it undefined too.
    pub(crate) fn check_ir(
        &mut self,
        cache: &Cache,
        pass: &Pass,
        ir: &Ir,
        printed: &[u8],
    ) -> Result<(), Decline> {
        self.unverified_symbols = self.possibly_unloaded_symbols(pass, ir);
        if !self.unverified_symbols.is_empty() {
            let allowed = cache.recall(self.allowed_symbols_key()).unwrap_or_default();
            self.unverified_symbols = &self.unverified_symbols - &allowed;
        }
        if let Some(symbol) = self.unverified_symbols.first() {
            return Err(Decline::UndefinedSymbol(symbol.as_bstr().to_string()));
        }
        // A preamble changes the offsets in `!srcloc`, which `-emit-llvm` writes to the output.
        if pass.writes_ir() && ir.has_own_locations() {
            return Err(Decline::SourceOffsets);
        }
        if ir.all_variables().any(|it| self.metadata.lazy_variables.may_be_of_host_code(it)) {
            return Err(Decline::SharedDeviceVariable);
        }
        self.check_initialisers(ir.functions(), ir.writable_variables())?;
        self.plain_warnings(pass, printed)?;
        check_names(&ir.0)
    }

    /// The undefined symbols in `ir` whose definitions may be in the preamble.
    fn possibly_unloaded_symbols(&self, pass: &Pass, ir: &Ir) -> BTreeSet<Vec<u8>> {
        let functions = ir.undefined_functions().filter(|name| {
            // OpenMP's headers map the C library's functions to NVIDIA's.
            let is_mapped = !pass.is_cuda_or_hip() && name.starts_with(b"__nv_");
            let is_runtime = DEVICE_RUNTIME.iter().any(|start| name.starts_with_str(start));
            pass.is_device() && !is_mapped && !is_runtime
        });
        let variables = ir.undefined_variables().filter(|name| {
            self.metadata.lazy_variables.may_include(name) || prune::may_be_pruned(pass, name)
        });
        functions.chain(variables).map(Vec::from).collect()
    }

    /// Like [`Self::check_ir`], for OpenMP's host pass. That pass cannot be paused, so its output
    /// is checked instead.
    pub(crate) fn check_bitcode(&self, pass: &Pass) -> Result<(), Decline> {
        let bytes = fs::read(pass.output).map_err(|_| Decline::Unchecked)?;
        for module in bitcode::read(Region::new(&bytes)).map_err(|_| Decline::Unchecked)? {
            if module.has_source_offsets().unwrap_or(true) {
                return Err(Decline::SourceOffsets);
            }
            let mut undefined = module.symbols().filter(|it| it.is_variable() && !it.is_defined());
            let lazy_variables = &self.metadata.lazy_variables;
            if let Some(symbol) = undefined.find(|it| lazy_variables.may_include(it.name())) {
                return Err(Decline::UndefinedSymbol(symbol.name().as_bstr().to_string()));
            }
            let names = || module.symbols().map(|symbol| symbol.name());
            self.check_initialisers(names(), module.writable_variables())?;
            check_names(&bstr::join("\n", names()))?;
        }
        Ok(())
    }

    /// Dynamic initialisers may run in another order than in a plain pass if the code has more of
    /// them than the probe had, and has a writable variable that Clang loads lazily.
    fn check_initialisers<'s>(
        &self,
        functions: impl Iterator<Item = &'s [u8]>,
        mut writable_variables: impl Iterator<Item = &'s [u8]>,
    ) -> Result<(), Decline> {
        let may_reorder = count_initialisers(functions) > self.metadata.initialisers
            && writable_variables.any(|symbol| self.metadata.lazy_variables.may_initialise(symbol));
        if may_reorder { Err(Decline::DynamicInitialiser) } else { Ok(()) }
    }

    /// Allows from now on the unverified symbols that a successful plain pass left `undefined` too.
    /// Returns whether there were some, and all of them are allowed now.
    pub(crate) fn allow_undefined_symbols(
        &self,
        cache: &Cache,
        pass: &Pass,
        undefined: &BTreeSet<Vec<u8>>,
    ) -> bool {
        // Never allow a pruned instantiation: this source may declare it `extern template`, while
        // the next one needs its definition.
        let confirmed = self.unverified_symbols.intersection(undefined);
        let confirmed = Vec::from_iter(confirmed.filter(|it| !prune::may_be_pruned(pass, it)));
        if confirmed.is_empty() {
            return false;
        }
        let mut allowed: BTreeSet<Vec<u8>> =
            cache.recall(self.allowed_symbols_key()).unwrap_or_default();
        allowed.extend(confirmed.iter().copied().cloned());
        cache.remember(self.allowed_symbols_key(), &allowed);
        confirmed.len() == self.unverified_symbols.len()
    }

    /// What a plain pass prints, given what the pass from this preamble has `printed`.
    pub(crate) fn plain_warnings(&self, pass: &Pass, printed: &[u8]) -> Result<Vec<u8>, Decline> {
        // The include stacks that we write are not made absolute.
        if pass.has(Meaning::AbsolutePathsInDiagnostics) && printed.contains_str("included from") {
            return Err(Decline::Warning("a header".into()));
        }
        if warnings::has_source_line_in_colour(printed) {
            return Err(Decline::Highlighting);
        }
        let is_precompiled = |text: &[u8]| {
            self.observations.data_files().any(|file| {
                let name = file.path().file_name().unwrap_or_default().as_encoded_bytes();
                let ends_name = |at| matches!(text.get(at + name.len()), Some(b':' | b'(' | b' '));
                text.find_iter(name).any(ends_name)
            })
        };
        let of_headers = HeaderWarnings { prefix: &self.prefix, text: &self.metadata.warnings };
        of_headers.join(printed, is_precompiled).map_err(Decline::Warning)
    }

    /// Checks that a finished `run` read the same files that the preamble was chosen for, printed
    /// what a plain pass prints, and read no later header that needs state which the preamble lacks.
    pub(crate) fn check_run(&self, pass: &Pass, run: &Run) -> Result<(), Decline> {
        let read: HashSet<_> = run
            .observations
            .data_files()
            .map(|file| (file.path().as_os_str(), file.data().map(|it| it.0)))
            .collect();
        let was_read =
            |(path, digest): &(PathBuf, Digest)| read.contains(&(path.as_os_str(), Some(*digest)));
        if run.observations.uncacheable.is_some()
            || !self.prefix.includers.iter().chain(&self.prefix.own_headers).all(was_read)
        {
            return Err(Decline::OtherFiles);
        }
        self.plain_warnings(pass, &run.output.stderr)?;
        let precompiled: HashSet<_> = self.observations.data_files().map(|it| it.path()).collect();
        let files = run.observations.data_files().map(|it| it.path());
        let mut later_headers = files.filter(|it| !is_bitcode(it) && !precompiled.contains(it));
        match later_headers.find(|path| self.metadata.is_ruled_out_by(pass, path)) {
            Some(path) => Err(Decline::LaterHeader(path.display().to_string())),
            None => Ok(()),
        }
    }

    pub(crate) fn observations(&self) -> &Observations {
        &self.observations
    }

    /// Adds the preamble's observations before those of the pass, which is the order of a plain
    /// pass.
    pub(crate) fn add_observations(&self, observations: &mut Observations) {
        let of_body = std::mem::replace(observations, self.observations.clone());
        observations.add(&of_body);
    }

    /// Adds the files that the headers only tested with `__has_include`, which Clang leaves out of
    /// the depfile after `-include-pch`.
    pub(crate) fn complete_depfile(&self, pass: &Pass) -> io::Result<()> {
        let Some(path) = pass.depfile else { return Ok(()) };
        let (mut own, phony) = (fs::read(path)?, pass.has(Meaning::DepfilePhonyTargets));
        if self.metadata.needs_va_list {
            own = offcc_depfile::extend(&own, b"", synthetic::VA_LIST_NAME.as_bytes(), b"", false);
        }
        fs::write(
            path,
            offcc_depfile::extend(
                &own,
                &self.metadata.depfile,
                synthetic::STORED_NAME.as_bytes(),
                pass.source.as_os_str().as_encoded_bytes(),
                phony,
            ),
        )
    }
}

fn count_initialisers<'s>(functions: impl Iterator<Item = &'s [u8]>) -> u64 {
    functions.filter(|name| name.starts_with(b"__cxx_global_var_init")).count() as u64
}

/// Checks that the symbols in `code` are those that a plain pass would have.
fn check_names(code: &[u8]) -> Result<(), Decline> {
    if NAMED_BY_OFFSET.iter().any(|part| code.contains_str(part))
        || unnamed::is_numbered_across_files(code)
    {
        return Err(Decline::NumberedNames);
    }
    if prune::needs_special_function(code) { Err(Decline::SpecialFunction) } else { Ok(()) }
}
