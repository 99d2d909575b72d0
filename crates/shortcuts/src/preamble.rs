//! Starts a pass from a precompiled header of the includes with which its source starts.
//!
//! The source itself is compiled unchanged. It reaches those includes, finds that they have been
//! read, and skips them.

mod ast;
mod audit;
mod build;
mod compiler;
mod constants;
mod deferred;
mod finder;
mod leading;
mod macros;
mod pragmas;
mod prefix;
mod private_fields;
mod probe;
mod prune;
mod text;
mod unnamed;
mod variables;
mod warnings;
mod words;

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use bstr::ByteSlice;
use offcc_cache::{Cache, Digest, Observations, Run};
use offcc_cc1::Meaning;
use offcc_formats::{Region, bitcode};

pub(crate) use finder::Finder;

use crate::ir::Ir;
use crate::pass::{Pass, is_bitcode};
use build::Metadata;
use prefix::Prefix;

/// Prefixes of the symbols that LLVM's back end and the device runtimes define.
const DEVICE_RUNTIME: [&str; 7] =
    ["llvm.", "__nvvm_", "__ockl_", "__ocml_", "__oclc_", "__kmpc_", "__omp_"];
/// Parts of the OpenMP symbols that end in a source offset. A preamble changes those offsets.
const NAMED_BY_OFFSET: [&str; 2] = ["reduction_size", "pl_cond"];
/// Parts of the diagnostics that a preamble may change: locations in Clang's own buffers, notes
/// about the first call chain that Clang found, and warnings that it gives only once per file.
const CHANGED_DIAGNOSTICS: [&str; 6] = [
    "<scratch space>",
    "<built-in>",
    "<command line>",
    "called by '",
    "is a keyword in",
    "unexpected '#pragma",
];

pub(crate) struct Preamble {
    /// The precompiled header in the cache.
    stored: PathBuf,
    /// A link to `stored` in the pass's scratch folder, for `-include-pch`.
    file: PathBuf,
    prefix: Prefix,
    metadata: Metadata,
    observations: Observations,
    /// The cache key of the undefined symbols that plain passes have had too, and which are
    /// therefore allowed.
    allowed_symbols_key: Digest,
    /// The undefined symbols of the latest attempt that are not yet allowed.
    unverified_symbols: BTreeSet<Vec<u8>>,
    pub(crate) time_saved: Duration,
}

impl Preamble {
    pub(crate) fn flags(&self) -> [OsString; 2] {
        ["-include-pch".into(), self.file.clone().into()]
    }

    /// Whether a pass from this preamble may continue, given its unoptimised `ir` and the
    /// diagnostics that it has `printed` so far.
    ///
    /// Clang loads only the declarations that the source names, so a definition that is needed by
    /// its symbol alone stays undefined. An undefined symbol that may be such a definition declines
    /// the preamble until a plain pass has left it undefined too.
    pub(crate) fn accepts_ir(
        &mut self,
        cache: &Cache,
        pass: &Pass,
        ir: &Ir,
        printed: &[u8],
    ) -> bool {
        self.unverified_symbols = self.possibly_unloaded_symbols(pass, ir);
        if !self.unverified_symbols.is_empty() {
            let allowed = cache.recall(self.allowed_symbols_key).unwrap_or_default();
            self.unverified_symbols = &self.unverified_symbols - &allowed;
        }
        // A preamble changes the offsets in `!srcloc`, which `-emit-llvm` writes to the output.
        let shows_offsets = pass.writes_ir() && ir.has_own_locations();
        self.unverified_symbols.is_empty()
            && !shows_offsets
            && !ir
                .all_variables()
                .any(|symbol| self.metadata.lazy_variables.may_be_of_host_code(symbol))
            && !self.may_reorder_initialisers(ir.functions(), ir.writable_variables())
            && self.accepts_diagnostics(printed)
            && has_plain_names(&ir.0)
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

    /// Like [`Self::accepts_ir`], for OpenMP's host pass. That pass cannot be paused, so its output
    /// is checked instead.
    pub(crate) fn accepts_bitcode(&self, pass: &Pass) -> bool {
        let is_accepted = |module: &bitcode::Module| {
            let names = || module.symbols().map(|symbol| symbol.name());
            let mut undefined = module.symbols().filter(|it| it.is_variable() && !it.is_defined());
            module.has_source_offsets().is_ok_and(|has_offsets| !has_offsets)
                && !undefined.any(|it| self.metadata.lazy_variables.may_include(it.name()))
                && !self.may_reorder_initialisers(names(), module.writable_variables())
                && has_plain_names(&bstr::join("\n", names()))
        };
        fs::read(pass.output).is_ok_and(|bytes| {
            bitcode::read(Region::new(&bytes)).is_ok_and(|modules| modules.iter().all(is_accepted))
        })
    }

    /// Whether dynamic initialisers may run in another order than in a plain pass: the code has
    /// more of them than the probe had, and has a writable variable that Clang loads lazily.
    fn may_reorder_initialisers<'s>(
        &self,
        functions: impl Iterator<Item = &'s [u8]>,
        mut writable_variables: impl Iterator<Item = &'s [u8]>,
    ) -> bool {
        count_initialisers(functions) > self.metadata.initialisers
            && writable_variables.any(|symbol| self.metadata.lazy_variables.may_initialise(symbol))
    }

    /// Allows from now on the unverified symbols that a successful plain pass left `undefined` too.
    pub(crate) fn record_plain_success(
        mut self,
        cache: &Cache,
        pass: &Pass,
        undefined: &BTreeSet<Vec<u8>>,
    ) {
        // Never allow a pruned instantiation: this source may declare it `extern template`, while
        // the next one needs its definition.
        self.unverified_symbols
            .retain(|symbol| undefined.contains(symbol) && !prune::may_be_pruned(pass, symbol));
        if !self.unverified_symbols.is_empty() {
            self.unverified_symbols
                .append(&mut cache.recall(self.allowed_symbols_key).unwrap_or_default());
            cache.remember(self.allowed_symbols_key, &self.unverified_symbols);
        }
    }

    /// Whether a plain pass would print these diagnostics unchanged. One that points into a
    /// precompiled header would have another include stack.
    fn accepts_diagnostics(&self, printed: &[u8]) -> bool {
        let is_named = |path: &Path| {
            let name = path.file_name().unwrap_or_default().as_encoded_bytes();
            printed
                .find_iter(name)
                .any(|at| matches!(printed.get(at + name.len()), Some(b':' | b'(' | b' ')))
        };
        printed.is_empty()
            || !printed.contains_str(build::NO_FILE)
                && !CHANGED_DIAGNOSTICS.iter().any(|part| printed.contains_str(part))
                && !self.observations.data_files().any(|file| is_named(file.path()))
                && (self.metadata.warnings.is_empty()
                    || warnings::come_after(&self.prefix, printed))
    }

    /// Whether a finished `run` read the same files that the preamble was chosen for, printed what
    /// a plain pass prints, and read no later header that needs state which the preamble lacks.
    pub(crate) fn accepts_run(&self, pass: &Pass, run: &Run) -> bool {
        let is_later_header = |path: &&Path| {
            !is_bitcode(path) && self.observations.data_files().all(|file| file.path() != *path)
        };
        let mut later_headers =
            run.observations.data_files().map(|it| it.path()).filter(is_later_header);
        let read: HashSet<_> = run
            .observations
            .data_files()
            .map(|file| (file.path().as_os_str(), file.data().map(|it| it.0)))
            .collect();
        let was_read =
            |(path, digest): &(PathBuf, Digest)| read.contains(&(path.as_os_str(), Some(*digest)));
        run.observations.uncacheable.is_none()
            && self.prefix.includers.iter().chain(&self.prefix.own_headers).all(was_read)
            && self.accepts_diagnostics(&run.output.stderr)
            && !later_headers.any(|path| self.metadata.is_ruled_out_by(pass, path))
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

    /// Puts the warnings of the precompiled headers before those that the pass printed.
    pub(crate) fn complete_warnings(&self, of_body: &[u8]) -> Vec<u8> {
        warnings::join(&self.metadata.warnings, &self.prefix.source_name(), &self.prefix, of_body)
    }

    /// Adds the files that the headers only tested with `__has_include`, which Clang leaves out of
    /// the depfile after `-include-pch`.
    pub(crate) fn complete_depfile(&self, pass: &Pass) -> io::Result<()> {
        let Some(path) = pass.depfile else { return Ok(()) };
        let (own, phony) = (fs::read(path)?, pass.has(Meaning::DepfilePhonyTargets));
        fs::write(
            path,
            offcc_depfile::extend(
                &own,
                &self.metadata.depfile,
                build::NO_FILE,
                pass.source.as_os_str().as_encoded_bytes(),
                phony,
            ),
        )
    }
}

fn count_initialisers<'s>(functions: impl Iterator<Item = &'s [u8]>) -> u64 {
    functions.filter(|name| name.starts_with(b"__cxx_global_var_init")).count() as u64
}

/// Whether the symbols in `code` are those that a plain pass would have.
fn has_plain_names(code: &[u8]) -> bool {
    !NAMED_BY_OFFSET.iter().any(|part| code.contains_str(part))
        && !unnamed::is_numbered_across_files(code)
        && !prune::needs_special_function(code)
}
