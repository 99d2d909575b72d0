//! One command that `clang -###` lists, without the files that the planner chooses.

mod compiler;
mod names;

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use offcc_cc1::Tag;
use offcc_options::strip_prefix;

pub(crate) use names::has_stand_in;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tool {
    /// `clang -cc1`.
    Compiler,
    /// `clang -cc1as`.
    IntegratedAssembler,
    Assembler,
    Ptxas,
    Fatbinary,
    /// `lld` for an AMD GPU.
    DeviceLinker,
    Bundler,
    Packager,
    LinkWrapper,
    /// The host's linker, or else a program that offcc does not know.
    HostLinker,
}

/// What a compiler pass writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Emit {
    Preprocessed,
    Nothing,
    Ir,
    Assembly,
    Object,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Word {
    Text(OsString),
    /// A placeholder for the next input, with the text before and after it.
    Input(&'static str, OsString),
    /// A placeholder for the next output, with the text before it.
    Output(&'static str),
    /// A file that the tool writes beside its output, after a piece of text.
    SideOutput(OsString, PathBuf),
}

/// The facts that planning needs from a `clang -cc1` command.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pass {
    pub triple: String,
    pub is_device: bool,
    pub processor: Option<String>,
    pub features: Vec<String>,
    pub is_lto: bool,
    pub main_file_name: OsString,
    pub emit: Option<Emit>,
    /// One for each of the command's words. Only `clang -cc1` has them.
    pub tags: Vec<Tag>,
    /// The value of `-cuid=`. This flag and `-dependency-file` are removed from the words.
    pub cuid: Option<OsString>,
    pub depfile: Option<PathBuf>,
}

impl Pass {
    /// Whether it may be the pass for a GPU architecture such as `gfx90a:xnack+`.
    pub fn compiles(&self, arch: &str) -> bool {
        let mut parts = arch.split(':');
        let contradicts = |feature: &str| {
            let opposite = if feature.ends_with('+') { '-' } else { '+' };
            let name = feature.trim_end_matches(['+', '-']);
            self.features.iter().any(|it| it.strip_prefix(opposite) == Some(name))
        };
        self.processor.as_deref() == parts.next() && !parts.any(contradicts)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolCommand {
    pub tool: Tool,
    pub program: PathBuf,
    /// `clang -cc1` has its input and output removed. Other tools have placeholders for them.
    pub words: Vec<Word>,
    pub pass: Pass,
}

impl ToolCommand {
    /// The word after each `flag`, with its position.
    pub fn values_of(&self, flag: &str) -> impl Iterator<Item = (usize, &OsStr)> {
        self.words.windows(2).zip(1..).filter_map(move |(pair, position)| match pair {
            [Word::Text(name), Word::Text(value)] if name == flag => Some((position, &**value)),
            _ => None,
        })
    }

    pub fn has_flag(&self, flag: &str) -> bool {
        self.words.iter().any(|word| matches!(word, Word::Text(text) if text == flag))
    }
}

/// Remembers the files that earlier commands wrote, to tell them from the user's.
#[derive(Default)]
pub(crate) struct Extractor {
    written: HashSet<OsString>,
}

impl Extractor {
    /// `None` for the steps inside Clang's HIP device link, which offcc's device link replaces.
    pub(crate) fn extract(&mut self, mut args: Vec<OsString>) -> Option<ToolCommand> {
        let program = PathBuf::from(args.remove(0));
        let tool = recognize(&program, &args);
        let mut pass = Pass::default();
        let words = match tool {
            Some(Tool::Compiler) => compiler::extract(args, &mut pass, &mut self.written),
            _ => self.replace_files(tool, args),
        };
        Some(ToolCommand { tool: tool?, program, words, pass })
    }

    /// Whether a word still names one of Clang's temporaries, which offcc failed to recognise.
    pub(crate) fn still_names_temporary(&self, command: &ToolCommand) -> bool {
        let names = |text: &OsStr, file: &OsStr| text.as_bytes().ends_with(file.as_bytes());
        let temporaries = || self.written.iter().filter(|file| Path::new(file).is_absolute());
        command.words.iter().any(|word| match word {
            Word::Text(text) => temporaries().any(|file| names(text, file)),
            _ => false,
        })
    }

    fn replace_files(&mut self, tool: Option<Tool>, args: Vec<OsString>) -> Vec<Word> {
        let is_assembler = matches!(tool, Some(Tool::IntegratedAssembler | Tool::Assembler));
        let mut words = Vec::new();
        let mut outputs = Vec::new();
        let mut args = args.into_iter().peekable();
        while let Some(arg) = args.next() {
            let has_output = !outputs.is_empty();
            if !has_output && ["-o", "--output-file", "--create"].iter().any(|flag| arg == *flag) {
                outputs.extend(args.next());
                words.extend([Word::Text(arg), Word::Output("")]);
            } else if is_assembler && arg == "-split-dwarf-output" {
                words.push(Word::Text(arg));
                words
                    .extend(args.next().map(|path| Word::SideOutput(OsString::new(), path.into())));
            } else if let Some(path) = strip_prefix(&arg, "-output=") {
                outputs.push(path.to_owned());
                words.push(Word::Output("-output="));
            } else if is_assembler && has_output && !matches!(arg.as_bytes(), [b'-', _, ..]) {
                words.push(Word::Input("", OsString::new()));
            } else {
                words.push(self.input_or_text(tool, arg));
            }
        }
        self.written.extend(outputs);
        words
    }

    fn input_or_text(&self, tool: Option<Tool>, arg: OsString) -> Word {
        let placeholder = match tool {
            Some(Tool::Bundler) if arg == "-input=/dev/null" => None,
            Some(Tool::Bundler) => strip_prefix(&arg, "-input=").map(|_| ("-input=", "".into())),
            Some(Tool::Fatbinary) => {
                let is_image =
                    strip_prefix(&arg, "--image=").or(strip_prefix(&arg, "--image3=")).is_some();
                is_image.then(|| ("", "".into()))
            }
            Some(Tool::Packager) => strip_prefix(&arg, "--image=file=").map(|rest| {
                let rest = rest.to_string_lossy();
                ("--image=file=", rest[rest.rfind(",triple=").unwrap_or(0)..].into())
            }),
            _ => self.written.contains(&arg).then(|| ("", "".into())),
        };
        placeholder.map_or(Word::Text(arg), |(prefix, suffix)| Word::Input(prefix, suffix))
    }
}

/// Goes by the arguments where it can, since flags such as `--ptxas-path` rename the program.
fn recognize(program: &Path, args: &[OsString]) -> Option<Tool> {
    let has = |word: &str| args.iter().any(|arg| arg == word);
    let has_prefix = |prefix: &str| args.iter().any(|arg| strip_prefix(arg, prefix).is_some());
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    Some(match args.first().and_then(|first| first.to_str()).unwrap_or_default() {
        "-cc1" => Tool::Compiler,
        "-cc1as" => Tool::IntegratedAssembler,
        "-flavor" if has("elf64_amdgpu") => Tool::DeviceLinker,
        "-target" | "-triple" => return None,
        _ if name.contains("offload-bundler") && has("-type=a") => return None,
        _ if name.contains("offload-bundler") => Tool::Bundler,
        _ if has_prefix("--linker-path=") => Tool::LinkWrapper,
        _ if has_prefix("--image=file=") => Tool::Packager,
        _ if has("--gpu-name") => Tool::Ptxas,
        _ if has("--create") => Tool::Fatbinary,
        _ if name == "as" || name.ends_with("-as") => Tool::Assembler,
        _ => Tool::HostLinker,
    })
}
