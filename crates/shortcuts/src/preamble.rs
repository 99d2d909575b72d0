//! Starts a pass from a precompiled header of the includes with which its source starts.
//!
//! The source itself is compiled unchanged. It reaches those includes, finds that they have been
//! read, and skips them.

mod ast;
mod audit;
mod build;
mod constants;
mod deferred;
mod finder;
mod leading;
mod lighten;
mod macros;
mod pragmas;
mod private_fields;
mod probe;
mod text;
mod unnamed;
mod variables;
mod walk;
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
use build::Facts;
use walk::Prefix;

/// Starts of names that device code may leave to the code generator and the runtimes.
const DEVICE_RUNTIME: [&str; 7] =
    ["llvm.", "__nvvm_", "__ockl_", "__ocml_", "__oclc_", "__kmpc_", "__omp_"];
/// Parts of OpenMP's symbols that end in an offset in the source, which is another after a preamble.
const NAMED_BY_OFFSET: [&str; 2] = ["reduction_size", "pl_cond"];
/// Parts of diagnostics that would read otherwise: places in text that the compiler makes up, the chain
/// of calls that it found first, and warnings that it gives only once in a file.
const NOT_AS_PLAIN: [&str; 6] = [
    "<scratch space>",
    "<built-in>",
    "<command line>",
    "called by '",
    "is a keyword in",
    "unexpected '#pragma",
];

pub(crate) struct Preamble {
    stored: PathBuf,
    /// The name by which the pass reads it.
    file: PathBuf,
    prefix: Prefix,
    facts: Facts,
    observations: Observations,
    /// Names the note of undefined symbols that plain passes have shown to be no errors.
    note: Digest,
    suspects: BTreeSet<Vec<u8>>,
    pub(crate) time_saved: Duration,
}

impl Preamble {
    pub(crate) fn flags(&self) -> [OsString; 2] {
        ["-include-pch".into(), self.file.clone().into()]
    }

    /// Whether a pass that has produced `ir` and `printed` so far may go on.
    ///
    /// A pass loads only what the source names, so a definition that it needs by its symbol alone
    /// stays undefined. Each new symbol that could be one is left to a plain pass first.
    pub(crate) fn suits(&mut self, cache: &Cache, pass: &Pass, ir: &Ir, printed: &[u8]) -> bool {
        let may_be_left_out = |name: &&[u8]| {
            // OpenMP's headers map the C library's functions to NVIDIA's.
            let is_mapped = !pass.is_cuda_or_hip() && name.starts_with(b"__nv_");
            let is_runtime = DEVICE_RUNTIME.iter().any(|start| name.starts_with_str(start));
            pass.is_device() && !is_mapped && !is_runtime
        };
        let functions = ir.undefined_functions().filter(may_be_left_out);
        let variables = ir.undefined_variables().filter(|name| {
            self.facts.lazy_variables.may_include(name)
                || lighten::is_for_kernels(pass) && lighten::is_standard(name)
        });
        self.suspects = functions.chain(variables).map(Vec::from).collect();
        if !self.suspects.is_empty() {
            self.suspects = &self.suspects - &cache.recall(self.note).unwrap_or_default();
        }
        // Offsets in the source are others with a preamble, and would show in bitcode.
        let shows_offsets = pass.writes_ir() && ir.has_own_locations();
        self.suspects.is_empty()
            && !shows_offsets
            && !ir
                .all_variables()
                .any(|symbol| self.facts.lazy_variables.may_be_of_host_code(symbol))
            && !self.may_reorder_initialisers(ir.functions(), ir.writable_variables())
            && self.prints_as_plain(printed)
            && has_plain_names(&ir.0)
    }

    /// The same for OpenMP's host pass, which shows no code before it writes its bitcode.
    pub(crate) fn suits_output(&self, pass: &Pass) -> bool {
        let suits = |module: &bitcode::Module| {
            let names = || module.symbols().map(|symbol| symbol.name());
            let mut undefined = module.symbols().filter(|it| it.is_variable() && !it.is_defined());
            module.has_source_offsets().is_ok_and(|has_offsets| !has_offsets)
                && !undefined.any(|it| self.facts.lazy_variables.may_include(it.name()))
                && !self.may_reorder_initialisers(names(), module.writable_variables())
                && has_plain_names(&bstr::join("\n", names()))
        };
        fs::read(pass.output).is_ok_and(|bytes| {
            bitcode::read(Region::new(&bytes)).is_ok_and(|modules| modules.iter().all(suits))
        })
    }

    /// A variable with a dynamic initialiser is writable, and has a function for that.
    fn may_reorder_initialisers<'s>(
        &self,
        functions: impl Iterator<Item = &'s [u8]>,
        mut writable_variables: impl Iterator<Item = &'s [u8]>,
    ) -> bool {
        count_initialisers(functions) > self.facts.initialisers
            && writable_variables.any(|symbol| self.facts.lazy_variables.may_initialise(symbol))
    }

    /// Clears the suspects that a plain pass, which has succeeded, left `undefined` too.
    pub(crate) fn note_plain_success(
        mut self,
        cache: &Cache,
        pass: &Pass,
        undefined: &BTreeSet<Vec<u8>>,
    ) {
        // An instance that this source leaves to others may be one that the next one needs.
        let may_be_dropped =
            |symbol: &[u8]| lighten::is_for_kernels(pass) && lighten::is_standard(symbol);
        self.suspects.retain(|symbol| undefined.contains(symbol) && !may_be_dropped(symbol));
        if !self.suspects.is_empty() {
            self.suspects.append(&mut cache.recall(self.note).unwrap_or_default());
            cache.remember(self.note, &self.suspects);
        }
    }

    /// A diagnostic in one of its headers would show another chain of includes.
    fn prints_as_plain(&self, printed: &[u8]) -> bool {
        let is_named = |path: &Path| {
            let name = path.file_name().unwrap_or_default().as_encoded_bytes();
            printed
                .find_iter(name)
                .any(|at| matches!(printed.get(at + name.len()), Some(b':' | b'(' | b' ')))
        };
        printed.is_empty()
            || !printed.contains_str(build::NO_FILE)
                && !NOT_AS_PLAIN.iter().any(|part| printed.contains_str(part))
                && !self.observations.data_files().any(|file| is_named(file.path()))
                && (self.facts.warnings.is_empty() || warnings::come_after(&self.prefix, printed))
    }

    /// Whether the pass met the very includes that the preamble was chosen for, and lost no warning.
    pub(crate) fn was_used_rightly(&self, pass: &Pass, run: &Run) -> bool {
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
            && self.prints_as_plain(&run.output.stderr)
            && !later_headers.any(|path| self.facts.is_ruled_out_by(pass, path))
    }

    pub(crate) fn observations(&self) -> &Observations {
        &self.observations
    }

    /// Puts its own conditions first, where a plain pass has them.
    pub(crate) fn add_observations(&self, observations: &mut Observations) {
        let of_body = std::mem::replace(observations, self.observations.clone());
        observations.add(&of_body);
    }

    /// What a plain pass prints, given what the pass from this preamble did.
    pub(crate) fn complete_warnings(&self, of_body: &[u8]) -> Vec<u8> {
        warnings::join(&self.facts.warnings, &self.prefix.source_name(), &self.prefix, of_body)
    }

    /// Clang lists a precompiled header's sources, but not the files that it only asked after.
    pub(crate) fn complete_depfile(&self, pass: &Pass) -> io::Result<()> {
        let Some(path) = pass.depfile else { return Ok(()) };
        let (own, phony) = (fs::read(path)?, pass.has(Meaning::DepfilePhonyTargets));
        fs::write(
            path,
            offcc_depfile::extend(
                &own,
                &self.facts.depfile,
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
        && !lighten::needs_special_function(code)
}
