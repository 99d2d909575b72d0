//! What a command line asks for.

use std::ffi::{OsStr, OsString};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::argument::{Argument, group};
use crate::table::{Meaning, Table};
use crate::{FileType, Phase};

/// Which passes to run: `--offload-host-only`, `--offload-device-only` or both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sides {
    #[default]
    Both,
    HostOnly,
    DeviceOnly,
}

/// Where `-save-temps` keeps its files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SaveTemps {
    WorkingFolder,
    BesideOutput,
}

/// What to print in place of running: `-###`, `-ccc-print-bindings` or `-ccc-print-phases`. If
/// several are given, the last variant here wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PrintMode {
    Commands,
    Bindings,
    Phases,
}

/// A file, or a flag such as `-lm` that has a place among the linker's inputs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    /// The path, or the flag's first value.
    pub name: OsString,
    pub file_type: FileType,
    pub is_file: bool,
}

impl Input {
    /// Whether it is a source on standard input, under any of that file's names.
    pub fn is_stdin(&self) -> bool {
        let names = ["-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"];
        self.file_type != FileType::Object && names.iter().any(|name| self.name == *name)
    }

    /// Whether it is a source named by a file descriptor other than standard input. That may be a
    /// pipe, as from `<(...)`, which only one of the passes could read.
    fn is_file_descriptor(&self) -> bool {
        let is_in = |folder: &&str| Path::new(&self.name).starts_with(folder);
        self.file_type != FileType::Object
            && !self.is_stdin()
            && ["/dev/fd", "/proc/self/fd"].iter().any(is_in)
    }
}

/// The device targets that a flag is meant for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ArchScope {
    All,
    /// After `-Xarch_NAME`.
    Named(String),
    /// After `-Xopenmp-target=TRIPLE`; the triple is empty after `-Xopenmp-target`.
    OpenMp(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ArchChange {
    Add(String),
    Remove(String),
    /// `-march=`, the older way to name an OpenMP target's one architecture.
    March(String),
}

/// A parsed Clang command line.
#[derive(Clone, Debug, Default)]
pub struct Invocation {
    pub(crate) arguments: Vec<Argument>,
    /// For each input, its position in `arguments`.
    pub(crate) input_positions: Vec<usize>,
    pub inputs: Vec<Input>,
    pub output: Option<PathBuf>,
    pub dependency_file: Option<PathBuf>,
    /// A depfile is wanted beside the output, as with `-MD`.
    pub writes_dependencies: bool,
    pub print_mode: Option<PrintMode>,
    pub verbose: bool,
    pub max_jobs: Option<NonZeroUsize>,
    /// Clang prints an answer and compiles nothing, as for `--version`.
    pub is_info_request: bool,
    /// The first flag or input that only Clang's own driver can handle.
    pub unplanned: Option<OsString>,
    pub sides: Sides,
    pub save_temps: Option<SaveTemps>,
    pub emit_llvm: bool,
    pub static_library: bool,
    pub external_assembler: bool,
    /// The preprocessor's output still needs preprocessing, as after `-frewrite-includes`.
    pub keep_source_type: bool,
    pub lto: bool,
    pub fat_lto: bool,
    pub offload_lto: bool,
    /// `--gpu-bundle-output` or `--no-gpu-bundle-output`, if given.
    pub bundle_output: Option<bool>,
    /// `--offload-new-driver` or `--no-offload-new-driver`, if given.
    pub new_driver: Option<bool>,
    pub rdc: bool,
    /// `-fhip-emit-relocatable`.
    pub hip_relocatable: bool,
    pub hip_link: bool,
    pub offload_link: bool,
    pub openmp: bool,
    /// The triples of each `-fopenmp-targets`.
    pub target_lists: Vec<Vec<String>>,
    pub arch_changes: Vec<(ArchScope, ArchChange)>,
    /// An architecture or `all`, and whether to embed its PTX.
    pub ptx_changes: Vec<(String, bool)>,
    /// The last phase of each of `-E`, `-S`, `-c` and the like. The earliest wins.
    stops: Vec<Phase>,
    lists_dependencies: bool,
    fixed_cuid: bool,
    unhashed_cuid: bool,
}

impl Invocation {
    /// Reads `words`, whose response files are already expanded. `as_cxx` says that the compiler
    /// was called by a C++ name.
    pub fn parse(words: &[OsString], as_cxx: bool) -> Result<Self> {
        let table = Table::new();
        let arguments = group(&table, words)?;
        let mut invocation = Self::default();
        for argument in &arguments {
            invocation.apply(&table, argument)?;
        }
        invocation.add_inputs(&arguments, as_cxx);
        if invocation.inputs.iter().any(|input| input.file_type != FileType::Object) {
            // `-fembed-bitcode` records the `-cc1` arguments in the object, so they must be in
            // exactly Clang's order.
            let embeds_command = |it: &Argument| {
                it.name() == "-Xclang"
                    && it.value().as_encoded_bytes().starts_with(b"-fembed-bitcode")
            };
            let is_unplanned =
                |it: &&Argument| it.meaning == Meaning::UnplannedCompile || embeds_command(it);
            if let Some(flag) = arguments.iter().find(is_unplanned) {
                invocation.leave_to_clang(&flag.words[0]);
            }
            invocation.refuse_march_lists()?;
        }
        invocation.arguments = arguments;
        Ok(invocation)
    }

    pub fn last_phase(&self) -> Phase {
        self.stops.iter().copied().min().unwrap_or(Phase::Link)
    }

    /// Whether the output is a list of dependencies, as with `-M`.
    pub fn only_dependencies(&self) -> bool {
        self.lists_dependencies && !self.writes_dependencies
    }

    /// Whether a link makes a program or shared library with the default runtime libraries.
    pub fn links_libraries(&self) -> bool {
        let forbids = |argument: &Argument| {
            ["-r", "-nostdlib", "-nodefaultlibs"].iter().any(|flag| argument.words[0] == *flag)
        };
        !self.static_library && !self.arguments.iter().any(forbids)
    }

    /// Whether the driver must compute the compilation unit ID: there is no `-cuid=`, and
    /// `-fuse-cuid=` is absent or `hash`.
    pub fn derives_cuid(&self) -> bool {
        !self.fixed_cuid && !self.unhashed_cuid
    }

    fn apply(&mut self, table: &Table, argument: &Argument) -> Result<()> {
        let value = argument.value();
        match argument.meaning {
            Meaning::Question => self.is_info_request = true,
            Meaning::Unplanned => self.leave_to_clang(&argument.words[0]),
            Meaning::Output => self.output = Some(value.into()),
            Meaning::Preprocess => self.stops.push(Phase::Preprocess),
            Meaning::ListDependencies => {
                self.stops.push(Phase::Preprocess);
                self.lists_dependencies = true;
            }
            Meaning::WriteDependencies => {
                self.writes_dependencies = true;
                if let Some(file) = argument.list().next() {
                    self.dependency_file = Some(file.into());
                }
            }
            Meaning::DependencyFile => self.dependency_file = Some(value.into()),
            Meaning::KeepSourceType(on) => self.keep_source_type = on,
            Meaning::SyntaxOnly => self.stops.push(Phase::Compile),
            Meaning::StopAtAssembly => self.stops.push(Phase::Backend),
            Meaning::StopAtObject => self.stops.push(Phase::Assemble),
            Meaning::EmitLlvm => self.emit_llvm = true,
            Meaning::StaticLibrary => self.static_library = true,
            Meaning::SaveTemps if value == "obj" => self.save_temps = Some(SaveTemps::BesideOutput),
            Meaning::SaveTemps => self.save_temps = Some(SaveTemps::WorkingFolder),
            Meaning::IntegratedAssembler(on) => self.external_assembler = !on,
            Meaning::Lto(on) => self.lto = on,
            Meaning::FatLto(on) => self.fat_lto = on,
            Meaning::OffloadLto(on) => self.offload_lto = on,
            Meaning::DeviceOnly => self.sides = Sides::DeviceOnly,
            Meaning::HostOnly => self.sides = Sides::HostOnly,
            Meaning::HostAndDevice => self.sides = Sides::Both,
            Meaning::BundleOutput(on) => self.bundle_output = Some(on),
            Meaning::NewDriver(on) => self.new_driver = Some(on),
            Meaning::Rdc(on) => self.rdc = on,
            Meaning::HipRelocatable(on) => self.hip_relocatable = on,
            Meaning::HipLink => self.hip_link = true,
            Meaning::OffloadLink => self.offload_link = true,
            Meaning::OpenMp(on) => self.openmp = on,
            Meaning::Targets => self.target_lists.push(argument.list().map(text).collect()),
            Meaning::Arch(_) => self.change_archs(ArchScope::All, argument),
            Meaning::ForArch => {
                let scope = ArchScope::Named(text(argument.joined()));
                self.change_archs(scope, &Argument::single(table, value));
            }
            Meaning::ForTarget => {
                let scope = ArchScope::OpenMp(text(argument.joined()));
                self.change_archs(scope, &Argument::single(table, value));
            }
            Meaning::IncludePtx(on) => self.ptx_changes.push((text(value), on)),
            Meaning::Cuid => self.fixed_cuid = !value.is_empty(),
            Meaning::CuidMethod => self.unhashed_cuid = value != "hash",
            Meaning::Jobs if value == "jobserver" => self.max_jobs = None,
            Meaning::Jobs => self.max_jobs = Some(job_count(argument)?),
            Meaning::Verbose => self.verbose = true,
            Meaning::PrintCommands => {
                self.print_mode = self.print_mode.max(Some(PrintMode::Commands))
            }
            Meaning::PrintBindings => {
                self.print_mode = self.print_mode.max(Some(PrintMode::Bindings))
            }
            Meaning::PrintPhases => self.print_mode = Some(PrintMode::Phases),
            _ => {}
        }
        Ok(())
    }

    fn change_archs(&mut self, scope: ArchScope, argument: &Argument) {
        let change = match argument.meaning {
            Meaning::Arch(true) => ArchChange::Add,
            Meaning::Arch(false) => ArchChange::Remove,
            Meaning::March => {
                return self.arch_changes.push((scope, ArchChange::March(text(argument.value()))));
            }
            _ => return,
        };
        self.arch_changes.extend(argument.list().map(|arch| (scope.clone(), change(text(arch)))));
    }

    /// Given `-march=A,B` for an AMD GPU, Clang 19 silently makes one image, compiled for neither
    /// and labelled `A`. Later releases fail with a message about a missing file.
    fn refuse_march_lists(&self) -> Result<()> {
        let builds_devices = !self.is_info_request && self.sides != Sides::HostOnly;
        if !builds_devices || !self.openmp || self.target_lists.is_empty() {
            return Ok(());
        }
        for (position, (scope, change)) in self.arch_changes.iter().enumerate() {
            let ArchChange::March(list) = change else { continue };
            let overrides = |(at, (other, change)): (usize, &(ArchScope, ArchChange))| match change
            {
                ArchChange::Add(_) => other == scope || *other == ArchScope::All,
                ArchChange::March(_) => other == scope && at > position,
                ArchChange::Remove(_) => false,
            };
            ensure!(
                !list.contains(',') || self.arch_changes.iter().enumerate().any(overrides),
                "'-march=' takes one architecture; use '--offload-arch={list}' for several"
            );
        }
        Ok(())
    }

    fn add_inputs(&mut self, arguments: &[Argument], mut as_cxx: bool) {
        if let Some(mode) = arguments.iter().rfind(|mode| mode.meaning == Meaning::DriverMode) {
            as_cxx = mode.value() == "g++";
            if !as_cxx && mode.value() != "gcc" {
                self.leave_to_clang(&mode.words[0]);
            }
        }
        let mut language = None;
        for (position, argument) in arguments.iter().enumerate() {
            let name = argument.value();
            let (name, file_type) = match (argument.meaning, language) {
                (Meaning::Language, _) => {
                    language = Some(name).filter(|&name| name != "none");
                    continue;
                }
                (Meaning::File, Some(language)) => (name, FileType::named(language)),
                (Meaning::File, None) if name == "-" => (name, Some(FileType::C)),
                (Meaning::File, None) => (name, FileType::of_file(name, as_cxx)),
                (Meaning::LinkerInput, _) => (name, Some(FileType::Object)),
                (Meaning::LinkerValues, _) => (
                    argument.linker_values().first().copied().unwrap_or(name),
                    Some(FileType::Object),
                ),
                _ => continue,
            };
            let Some(file_type) = file_type else {
                self.leave_to_clang(name);
                continue;
            };
            let is_file = argument.meaning == Meaning::File;
            let input = Input { name: name.to_owned(), file_type, is_file };
            if input.is_file_descriptor() {
                self.leave_to_clang(name);
            }
            self.inputs.push(input);
            self.input_positions.push(position);
        }
    }

    fn leave_to_clang(&mut self, cause: &OsStr) {
        self.unplanned.get_or_insert_with(|| cause.to_owned());
    }
}

fn text(value: &OsStr) -> String {
    value.to_string_lossy().into_owned()
}

fn job_count(argument: &Argument) -> Result<NonZeroUsize> {
    let (name, value) = (argument.name().display(), text(argument.value()));
    let message = || format!("invalid job count '{value}' in '{name}'; expected a positive number");
    value.parse().ok().with_context(message)
}
