//! Starts a pass from a precompiled header of the includes with which its source starts.
//!
//! The source itself is compiled unchanged. It reaches those includes, finds that they have been
//! read, and skips them.

mod build;
mod classes;
mod finder;
mod leading;
mod lighten;
mod openmp;
mod probe;
mod text;
mod unnamed;
mod walk;
mod warnings;

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use bstr::ByteSlice;
use offcc_cache::{Cache, Digest, Evidence, Run};
use offcc_formats::{Region, bitcode};

pub(crate) use finder::Finder;
pub use finder::Scope;

use crate::ir::Ir;
use crate::pass::Pass;
use build::Facts;
use walk::Prefix;

/// Starts of names that device code may leave to the code generator and the runtimes.
const DEVICE_RUNTIME: [&str; 7] =
    ["llvm.", "__nvvm_", "__ockl_", "__ocml_", "__oclc_", "__kmpc_", "__omp_"];
/// Parts of the names of device functions whose declarations macros make.
const DEVICE_BUILT_INS: [&str; 3] = ["__fetch_builtin", "__HIP_Coordinates", "__hip_builtin"];

pub(crate) struct Preamble {
    stored: PathBuf,
    /// The name by which the pass reads it.
    file: PathBuf,
    prefix: Prefix,
    facts: Facts,
    evidence: Evidence,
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
    /// A precompiled header forgets the errors that wait for a function to be used on the wrong
    /// side. Such a use leaves a symbol undefined, so each new one is left to a plain pass.
    pub(crate) fn suits(&mut self, cache: &Cache, pass: &Pass, ir: &Ir, printed: &[u8]) -> bool {
        let is_suspect = |name: &&[u8]| match pass.is_device() {
            // OpenMP's headers map the C library's functions to NVIDIA's.
            true if !pass.is_cuda_or_hip() && name.starts_with(b"__nv_") => false,
            true => !DEVICE_RUNTIME.iter().any(|start| name.starts_with_str(start)),
            false => pass.is_cuda_or_hip() && self.may_be_for_devices(name),
        };
        self.suspects = ir.undefined().filter(is_suspect).map(Vec::from).collect();
        if !self.suspects.is_empty() {
            self.suspects = &self.suspects - &cache.recall(self.note).unwrap_or_default();
        }
        // Offsets in the source are others with a preamble, and would show in bitcode.
        let shows_offsets = pass.writes_ir() && ir.has_own_locations();
        let registers_variables = pass.is_cuda_or_hip() && !pass.is_device();
        let loses_a_variable = registers_variables && self.may_lose_a_variable(ir);
        self.suspects.is_empty()
            && !shows_offsets
            && !loses_a_variable
            && !self.is_named_in(printed)
            && !unnamed::is_numbered_across_files(&ir.0)
            && !lighten::needs_special_function(&ir.0)
    }

    /// The same for OpenMP's host pass, which shows no code before it writes its bitcode.
    pub(crate) fn suits_output(pass: &Pass) -> bool {
        let suits = |module: &bitcode::Module| {
            let names = bstr::join("\n", module.symbols().map(|symbol| symbol.name()));
            module.has_source_offsets().is_ok_and(|has_offsets| !has_offsets)
                && !unnamed::is_numbered_across_files(&names)
                && !lighten::needs_special_function(&names)
        };
        fs::read(pass.output).is_ok_and(|bytes| {
            bitcode::read(Region::new(&bytes)).is_ok_and(|modules| modules.iter().all(suits))
        })
    }

    /// The host registers an inline or external device variable only if it saw host code use it.
    fn may_lose_a_variable(&self, ir: &Ir) -> bool {
        ir.variables_without_value().any(|(symbol, is_external)| {
            let name = text::function_name(symbol).unwrap_or(symbol);
            (!is_external || self.facts.text.is_device_name(name)) && !ir.registers(symbol)
        })
    }

    fn may_be_for_devices(&self, symbol: &[u8]) -> bool {
        let is_static = symbol.starts_with(b"_ZL");
        is_static
            || symbol.contains_str("clE") && self.facts.text.is_device_name(b"operator")
            || DEVICE_BUILT_INS.iter().any(|part| symbol.contains_str(part))
            || text::function_name(symbol).is_some_and(|name| self.facts.text.is_device_name(name))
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

    /// A diagnostic in one of its headers would show another chain of includes, and a stack that
    /// they left open is gone.
    fn is_named_in(&self, printed: &[u8]) -> bool {
        let is_named = |path: &Path| {
            let name = path.file_name().unwrap_or_default().as_encoded_bytes();
            printed
                .find_iter(name)
                .any(|at| matches!(printed.get(at + name.len()), Some(b':' | b'(' | b' ')))
        };
        !printed.is_empty()
            && (printed.contains_str(build::NO_FILE)
                || printed.contains_str("could not pop")
                || self.evidence.data_files().any(|file| is_named(file.path())))
    }

    /// Whether the pass met the very includes that the preamble was chosen for, and lost no warning.
    pub(crate) fn was_used_rightly(&self, pass: &Pass, run: &Run) -> bool {
        let is_later_header = |path: &&Path| {
            !pass.is_system_header(path)
                && !build::is_bitcode(path)
                && self.evidence.data_files().all(|file| file.path() != *path)
        };
        let later_headers = run.evidence.data_files().map(|it| it.path()).filter(is_later_header);
        let read: HashSet<_> = run
            .evidence
            .data_files()
            .map(|file| (file.path().as_os_str(), file.data().map(|it| it.0)))
            .collect();
        let was_read =
            |(path, digest): &(PathBuf, Digest)| read.contains(&(path.as_os_str(), Some(*digest)));
        run.evidence.flaw.is_none()
            && self.prefix.includers.iter().chain(&self.prefix.own_headers).all(was_read)
            && !self.is_named_in(&run.output.stderr)
            && !self.facts.may_lose_a_warning(later_headers)
    }

    /// Puts its own conditions first, where a plain pass has them.
    pub(crate) fn add_evidence(&self, evidence: &mut Evidence) {
        let of_body = std::mem::replace(evidence, self.evidence.clone());
        evidence.add(&of_body);
    }

    /// What a plain pass prints, given what the pass from this preamble did.
    pub(crate) fn complete_warnings(&self, of_body: &[u8]) -> Vec<u8> {
        warnings::join(&self.facts.warnings, &self.prefix.source_name(), &self.prefix, of_body)
    }

    /// Clang lists a precompiled header's sources, but not the files that it only asked after.
    pub(crate) fn complete_depfile(&self, pass: &Pass) -> io::Result<()> {
        let Some(path) = pass.depfile else { return Ok(()) };
        let (own, phony) = (fs::read(path)?, pass.order.has("-MP"));
        fs::write(
            path,
            offcc_plan::extend_depfile(
                &own,
                &self.facts.depfile,
                build::NO_FILE,
                pass.source.as_os_str().as_encoded_bytes(),
                phony,
            ),
        )
    }
}
