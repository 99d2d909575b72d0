//! The little that offcc must know of nvcc's command line. All else it learns from the listing.

mod option_file;
mod table;

use std::env;
use std::ffi::{OsStr, OsString};
use std::num::NonZeroUsize;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use bstr::ByteSlice;

use crate::Unplanned;
use table::Meaning;

/// The folder that the listing is asked to keep its intermediate files in. It cannot exist.
pub(crate) const STAND_IN_FOLDER: &str = "/dev/null/offcc";
/// nvcc reads this variable's flags after all others.
pub(crate) const APPENDED_FLAGS: &str = "NVCC_APPEND_FLAGS";
/// nvcc's threads print their lines in any order, and sometimes into each other.
pub(crate) const ONE_THREAD: &str = " --threads 1";
const GCC_DEPFILE_VARIABLES: [&str; 2] = ["DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES"];
const DEEPEST_OPTION_FILE: usize = 10;

#[derive(Debug, Default)]
pub struct Invocation {
    args: Vec<OsString>,
    pub verbose: bool,
    /// It asks for help, a version or a listing, and compiles nothing.
    pub is_info_request: bool,
    pub max_jobs: Option<NonZeroUsize>,
    /// Whether nvcc would run its steps on threads. It then ends with 255 whichever fails.
    pub has_threads: bool,
    /// The first reason for which nvcc must run it.
    pub unplanned: Option<Unplanned>,
    pub(crate) keeps_files: bool,
    names_keep_folder: bool,
    pub(crate) asks_for_native: bool,
    pub(crate) dependencies: Dependencies,
}

/// What the `-M` family asks for. The listing names the file, and nothing more.
#[derive(Debug, Default)]
pub(crate) struct Dependencies {
    pub(crate) omits_system_headers: bool,
    pub(crate) has_phony_targets: bool,
    are_wanted: bool,
    is_beside_compile: bool,
    target: Option<Vec<u8>>,
    output: Option<Vec<u8>>,
    output_folder: Option<Vec<u8>>,
}

impl Invocation {
    /// Reads `args`, the option files that they name, and the flags in nvcc's variables.
    pub fn parse(args: &[OsString]) -> Self {
        let variable = |name| env::var_os(name).unwrap_or_default().into_vec();
        let mut words = option_file::split(&variable("NVCC_PREPEND_FLAGS"));
        words.extend(args.iter().map(|arg| arg.as_bytes().to_vec()));
        words.extend(option_file::split(&variable(APPENDED_FLAGS)));
        let mut invocation = Self { args: args.into(), ..Self::default() };
        invocation.read(&words, 0);
        if invocation.names_keep_folder && !invocation.keeps_files {
            // It has no effect then, but would replace the folder that offcc asks for.
            invocation.refuse(Unplanned::new("--keep-dir without --keep"));
        }
        if GCC_DEPFILE_VARIABLES.iter().any(|name| env::var_os(name).is_some()) {
            invocation.refuse(Unplanned::new("a depfile that a variable asks of GCC"));
        }
        invocation
    }

    /// With `--keep`, intermediate files get the same names in every run.
    pub(crate) fn query_args(&self) -> Vec<OsString> {
        let keep = ["--keep", "--keep-dir", STAND_IN_FOLDER].into_iter();
        let ours = ["--dryrun"].into_iter().chain(keep.filter(|_| !self.keeps_files));
        ours.map(OsString::from).chain(self.args.iter().cloned()).collect()
    }

    fn read(&mut self, words: &[Vec<u8>], depth: usize) {
        let mut words = words.iter();
        while let Some(word) = words.next() {
            if word == b"-" {
                self.refuse(Unplanned::new("a source on standard input"));
            } else if word.contains_str(STAND_IN_FOLDER) {
                self.refuse(Unplanned::naming("a path that offcc reserves", word));
            }
            let Some(flag) = table::find(word) else { continue };
            let next = || words.next().map(Vec::as_slice).unwrap_or_default();
            let value = if flag.takes_value { flag.joined.unwrap_or_else(next) } else { b"" };
            self.apply(flag.meaning, word, value, depth);
        }
    }

    fn apply(&mut self, meaning: Meaning, flag: &[u8], value: &[u8], depth: usize) {
        let dependencies = &mut self.dependencies;
        match meaning {
            Meaning::Setting => {}
            Meaning::Architecture => self.asks_for_native |= value.contains_str("native"),
            Meaning::Info => self.is_info_request = true,
            Meaning::Verbose => self.verbose = true,
            Meaning::Keep => self.keeps_files = true,
            Meaning::KeepFolder => self.names_keep_folder = true,
            Meaning::Threads => {
                self.max_jobs = value.to_str().ok().and_then(|it| it.parse().ok());
                self.has_threads = self.max_jobs != Some(NonZeroUsize::MIN);
            }
            Meaning::Output => dependencies.output = Some(value.into()),
            Meaning::OutputFolder => dependencies.output_folder = Some(value.into()),
            Meaning::Target => dependencies.target = Some(value.into()),
            Meaning::PhonyTargets => dependencies.has_phony_targets = true,
            Meaning::Dependencies { system, compile } => {
                let is_mixed = dependencies.are_wanted && dependencies.is_beside_compile != compile;
                dependencies.are_wanted = true;
                dependencies.omits_system_headers |= !system;
                dependencies.is_beside_compile |= compile;
                if is_mixed {
                    self.refuse(Unplanned::new("a depfile both with and without a compile"));
                }
            }
            Meaning::OptionFiles => {
                for name in value.split_str(",").filter(|name| !name.is_empty()) {
                    let path = Path::new(OsStr::from_bytes(name));
                    match option_file::read(path).filter(|_| depth < DEEPEST_OPTION_FILE) {
                        Some(words) => self.read(&words, depth + 1),
                        None => self.refuse(Unplanned::naming("this option file", name)),
                    }
                }
            }
            Meaning::Unplanned => self.refuse(Unplanned::naming("one of nvcc's flags", flag)),
        }
    }

    fn refuse(&mut self, reason: Unplanned) {
        self.unplanned.get_or_insert(reason);
    }
}

impl Dependencies {
    /// The target of the rule for `source`, which nvcc writes without escapes.
    pub(crate) fn target(&self, source: &Path) -> Result<Vec<u8>, Unplanned> {
        if !self.are_wanted {
            return Err(Unplanned::new("a depfile that a wrapper of nvcc asks for"));
        }
        let object = || [source.file_stem().unwrap_or_default().as_bytes(), b".o"].concat();
        let output = self.output.as_ref().filter(|_| self.is_beside_compile);
        let name = self.target.as_ref().or(output).cloned().unwrap_or_else(object);
        let folder = self.output_folder.iter().flat_map(|folder| [&folder[..], b"/"].concat());
        let target = Vec::from_iter(folder.chain(name));
        // nvcc has rules of its own for these, which differ with where the flag stands.
        let names = [&target, source.as_os_str().as_bytes()];
        match names.iter().find(|name| name.find_byteset(b"\\\"'").is_some()) {
            Some(name) => Err(Unplanned::naming("a depfile for a name with quotes", name)),
            None => Ok(target),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Invocation {
        Invocation::parse(&Vec::from_iter(line.split(' ').map(OsString::from)))
    }

    #[test]
    fn the_value_of_a_flag_is_no_flag() {
        assert!(parse("-c a.cu -v").verbose);
        for line in ["-Xptxas -v", "-Xcicc -v", "--compiler-options -v", "-Xptxas=-v", "-o -v"] {
            assert!(!parse(line).verbose, "{line}");
        }
    }

    #[test]
    fn threads_cap_the_jobs_unless_they_are_zero() {
        for (line, jobs) in
            [("-t4", 4), ("-t 2", 2), ("--threads=3", 3), ("-t0", 0), ("-time x", 0)]
        {
            assert_eq!(parse(line).max_jobs, NonZeroUsize::new(jobs), "{line}");
        }
    }

    #[test]
    fn an_option_file_that_names_itself_is_left_to_nvcc() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let line = format!("-optf {}", file.path().display());
        std::fs::write(&file, &line).unwrap();
        assert!(parse(&line).unplanned.is_some());
    }
}
