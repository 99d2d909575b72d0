//! Parts of the command line, for passing on to other programs.

use std::ffi::{OsStr, OsString};

use crate::argument::Argument;
use crate::table::Meaning;
use crate::{FileType, Invocation, PrintMode};

impl Invocation {
    /// The command line without the job counts, which Clang would refuse. `None` if it has none.
    pub fn without_job_counts(&self) -> Option<Vec<OsString>> {
        let has_count = self.arguments.iter().any(|argument| argument.meaning == Meaning::Jobs);
        has_count.then(|| self.select(|_, meaning| meaning != Meaning::Jobs))
    }

    /// Every word of the command line.
    pub fn words(&self) -> impl Iterator<Item = &OsStr> {
        self.arguments.iter().flat_map(|argument| &argument.words).map(OsString::as_os_str)
    }

    /// The command line with `flags` added after the user's own.
    pub fn with_flags(&self, flags: &[OsString]) -> Vec<OsString> {
        let is_flag = |argument: &Argument| argument.meaning != Meaning::RestAreFiles;
        let end = self.arguments.iter().take_while(|argument| is_flag(argument)).count();
        let mut words = self.select(|position, _| position < end);
        words.extend_from_slice(flags);
        words.extend(self.select(|position, _| position >= end));
        words
    }

    /// The arguments for `clang -###`, which prints the tools' commands.
    pub fn command_query(&self) -> Vec<OsString> {
        self.query(|_, _| true)
    }

    /// Like [`Self::command_query`], but without the CUDA and HIP inputs, to get the commands for
    /// the other sources.
    pub fn host_command_query(&self) -> Vec<OsString> {
        let mut is_gpu_source = vec![false; self.arguments.len()];
        for (input, &position) in self.inputs.iter().zip(&self.input_positions) {
            is_gpu_source[position] = input.file_type.is_cuda() || input.file_type.is_hip();
        }
        let mut words = vec!["-Qunused-arguments".into()];
        words.extend(self.query(|position, meaning| {
            let for_gpu =
                matches!(meaning, Meaning::Arch(_) | Meaning::HipLink | Meaning::NewDriver(_));
            !for_gpu && !is_gpu_source[position]
        }));
        words
    }

    /// The flags alone: no files, libraries, output, mode or `-x`.
    pub fn flags(&self) -> Vec<OsString> {
        self.select(|_, meaning| {
            let names_files = matches!(
                meaning,
                Meaning::File
                    | Meaning::RestAreFiles
                    | Meaning::Language
                    | Meaning::Output
                    | Meaning::LinkerInput
                    | Meaning::LinkerValues
                    | Meaning::StaticLibrary
            );
            !names_files && !is_handled_by_offcc(meaning)
        })
    }

    /// The command line without the architectures, offload targets and job counts.
    pub fn flags_without_archs(&self) -> Vec<OsString> {
        self.select(|_, it| !matches!(it, Meaning::Arch(_) | Meaning::Targets | Meaning::Jobs))
    }

    /// The objects, libraries and linker flags, in the linker's spelling.
    pub fn linker_arguments(&self) -> Vec<OsString> {
        let mut is_object = vec![false; self.arguments.len()];
        for (input, &position) in self.inputs.iter().zip(&self.input_positions) {
            is_object[position] = input.file_type == FileType::Object;
        }
        let mut search = self.select(|_, meaning| meaning == Meaning::LinkerSearch);
        let folders = self.arguments.iter().filter(|it| it.meaning == Meaning::LibraryFolder);
        search.extend(folders.flat_map(|it| ["-L".into(), it.value().to_owned()]));
        for (argument, _) in self.arguments.iter().zip(is_object).filter(|(_, wanted)| *wanted) {
            match argument.meaning {
                Meaning::LinkerValues => {
                    search.extend(argument.linker_values().into_iter().map(OsStr::to_owned));
                }
                _ => search.extend_from_slice(&argument.words),
            }
        }
        search
    }

    fn query(&self, keep: impl Fn(usize, Meaning) -> bool) -> Vec<OsString> {
        // `-ccc-print-phases` and `-ccc-print-bindings` work without an SDK and with any `-o`, so
        // the query must too.
        let needs_no_tools = self.print_mode > Some(PrintMode::Commands);
        let mut words = Vec::new();
        if needs_no_tools {
            let flags = ["-nogpuinc", "-nogpulib", "--no-cuda-version-check", "-Qunused-arguments"];
            words.extend(flags.map(OsString::from));
        }
        words.extend(self.select(|position, meaning| {
            // With `--emit-static-lib`, even `-###` deletes the old library, and under
            // `--offload-new-driver` the host passes lose their offloading flags.
            let dropped = is_handled_by_offcc(meaning)
                || meaning == Meaning::StaticLibrary
                || (needs_no_tools && meaning == Meaning::Output);
            !dropped && keep(position, meaning)
        }));
        words
    }

    fn select(&self, keep: impl Fn(usize, Meaning) -> bool) -> Vec<OsString> {
        let arguments = self.arguments.iter().enumerate();
        let kept = arguments.filter(|(position, argument)| keep(*position, argument.meaning));
        kept.flat_map(|(_, argument)| argument.words.iter().cloned()).collect()
    }
}

/// Flags that offcc acts on itself, and does not pass to `clang -###`.
pub(crate) fn is_handled_by_offcc(meaning: Meaning) -> bool {
    matches!(
        meaning,
        Meaning::Jobs | Meaning::PrintCommands | Meaning::PrintPhases | Meaning::PrintBindings
    )
}
