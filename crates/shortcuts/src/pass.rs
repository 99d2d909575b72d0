//! A `clang -cc1` job that compiles one source to code, and that shortcuts can take apart.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use offcc_cc1::{Args, Meaning, Tag};
use offcc_worker::ResolvedJob;

/// The length of `-o OUTPUT -x LANGUAGE SOURCE`, with which the planner ends a pass.
const TAIL: usize = 5;

#[derive(Clone)]
pub(crate) struct Pass<'a> {
    pub(crate) job: &'a ResolvedJob,
    /// The arguments from `-cc1` up to `-o`.
    pub(crate) options: Args<'a>,
    pub(crate) output: &'a Path,
    pub(crate) language: &'a OsStr,
    pub(crate) source: &'a Path,
    pub(crate) depfile: Option<&'a Path>,
    toolkit_folders: Vec<&'a Path>,
}

impl<'a> Pass<'a> {
    /// The error says why no shortcut can run this job, as a clause.
    pub(crate) fn of(job: &'a ResolvedJob, tags: &[Tag]) -> Result<Self, String> {
        const NO_CODE: &str = "it does not compile a source file to code";
        let (options, [_, output, _, language, source]) =
            job.args.split_last_chunk::<TAIL>().ok_or(NO_CODE)?;
        let has_output = tags[options.len()].has(Meaning::Output);
        let options = Args::new(options, tags);
        let depfile = options.last_value(Meaning::Depfile).map(Path::new);
        let (output, source) = (Path::new(output), Path::new(source));
        let compiles_source = has_output
            && ["c", "c++", "cuda", "hip"].iter().any(|known| language == known)
            && options.has(Meaning::EmitsCode)
            && source.is_file()
            && !source.starts_with("/dev");
        if !compiles_source {
            return Err(NO_CODE.into());
        }
        if let Some(flag) = options.with(Meaning::NoShortcuts).next() {
            return Err(format!("'{}' rules shortcuts out", flag.display()));
        }
        let has_other_files = job.policy.may_write_side_files
            || job.outputs.iter().any(|file| file != output && Some(&**file) != depfile)
            || depfile.is_some_and(|file| job.outputs.iter().all(|output| output != file));
        if has_other_files {
            return Err("it writes a file besides its output and its depfile".into());
        }
        // Debian puts the toolkit's headers among all others.
        let is_toolkit =
            |it: &&Path| *it != Path::new("/usr/include") && it.join("cuda_runtime.h").is_file();
        let system_folders = options.values(Meaning::SystemFolder).map(Path::new);
        let toolkit_folders = system_folders.filter(is_toolkit).collect();
        Ok(Self { job, options, output, language, source, depfile, toolkit_folders })
    }

    pub(crate) fn has(&self, meaning: Meaning) -> bool {
        self.options.has(meaning)
    }

    pub(crate) fn is_device(&self) -> bool {
        self.has(Meaning::CudaDevice) || self.has(Meaning::OpenMpDevice)
    }

    pub(crate) fn is_cuda_or_hip(&self) -> bool {
        self.language == "cuda" || self.language == "hip"
    }

    /// Clang's major version, after which its resource folder is named.
    pub(crate) fn release(&self) -> Option<u32> {
        let folder = Path::new(self.options.last_value(Meaning::ResourceDir)?);
        folder.file_name()?.to_str()?.parse().ok()
    }

    pub(crate) fn offloads(&self) -> bool {
        self.is_cuda_or_hip() || self.is_device() || self.has(Meaning::OffloadTargets)
    }

    pub(crate) fn shows_system_warnings(&self) -> bool {
        self.has(Meaning::SystemHeaderWarnings)
    }

    pub(crate) fn has_openmp(&self) -> bool {
        self.has(Meaning::OpenMp)
    }

    /// Whether it compiles C++20 or later.
    pub(crate) fn has_concepts(&self) -> bool {
        let standard = self.options.last_value(Meaning::LanguageStandard).and_then(OsStr::to_str);
        standard.is_some_and(|standard| standard.contains("++2"))
    }

    /// Whether its debug information has types and variables, and not only lines.
    pub(crate) fn has_full_debug_info(&self) -> bool {
        let kind = self.options.last_value(Meaning::DebugInfoKind);
        kind.is_some_and(|it| !it.as_encoded_bytes().starts_with(b"line-"))
    }

    pub(crate) fn writes_ir(&self) -> bool {
        [Meaning::EmitsBitcode, Meaning::EmitsIrText, Meaning::EmbedsBitcode]
            .into_iter()
            .any(|it| self.has(it))
    }

    /// Whether the source's whole path, or a hash of it, may reach the output.
    pub(crate) fn uses_source_path(&self) -> bool {
        self.has(Meaning::RecordsFolder) || self.has(Meaning::UsesSourcePath)
    }

    pub(crate) fn system_folders(&self) -> impl Iterator<Item = &OsStr> {
        self.options.values(Meaning::SystemFolder)
    }

    pub(crate) fn is_system_header(&self, path: &Path) -> bool {
        let path = path.as_os_str().as_encoded_bytes();
        self.system_folders().any(|folder| path.starts_with(folder.as_encoded_bytes()))
    }

    /// Whether it is the vendor's, or lies in a folder that Clang searches without being told to.
    pub(crate) fn is_toolchain_header(&self, path: &Path) -> bool {
        let mut folders = self.options.values(Meaning::BuiltinFolder);
        folders.any(|folder| path.starts_with(folder)) || self.is_vendors_header(path)
    }

    /// Whether it is one of Clang's own for GPUs, or the CUDA toolkit's, whose folder CMake names again.
    pub(crate) fn is_vendors_header(&self, path: &Path) -> bool {
        // Clang's others are for processors, though an OpenMP device may read them.
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        let mut resource_dirs = self.options.values(Meaning::ResourceDir);
        name.starts_with(b"__clang_") && resource_dirs.any(|folder| path.starts_with(folder))
            || self.toolkit_folders.iter().any(|folder| path.starts_with(folder))
    }

    /// The words for a cache key of those `options`, which are some of this pass's.
    pub(crate) fn key_words(&self, options: &Args) -> Vec<OsString> {
        let ignores_folder = !self.has(Meaning::RecordsFolder);
        let is_keyed = |tag: Tag| !(ignores_folder && tag.has(Meaning::CompilationDir));
        options.iter().filter(|&(_, tag)| is_keyed(tag)).map(|(word, _)| word.into()).collect()
    }

    /// The pass itself, with `more` flags.
    pub(crate) fn command(&self, more: &[&OsStr]) -> Command {
        let output = words!["-o", self.output];
        self.compiler(self.options.words(), &[more, &output].concat(), self.source)
    }

    /// The compiler with `options` on `source`. The flags of `action` say what it writes.
    pub(crate) fn command_for(&self, action: &[&OsStr], options: &Args, source: &Path) -> Command {
        self.compiler(options.without(&[Meaning::EmitsCode]).words(), action, source)
    }

    fn compiler<'w>(
        &self,
        options: impl Iterator<Item = &'w OsStr>,
        more: &[&OsStr],
        source: &Path,
    ) -> Command {
        let mut command = self.job.tuned_program();
        command.args(options).args(more).arg("-x").arg(self.language).arg(source);
        command
    }
}

/// Device libraries are read beside the headers, and are not parsed.
pub(crate) fn is_bitcode(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "bc")
}

/// An array of anything that can be an argument.
macro_rules! words {
    ($($word:expr),* $(,)?) => { [$(::std::ffi::OsStr::new($word)),*] };
}
pub(crate) use words;
