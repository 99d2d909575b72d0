//! Finds out which tool each listed command runs, and which files connect them.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;
use offcc_job::Access;

use crate::Unplanned;
use crate::host_flags::HostFlags;
use crate::invocation::STAND_IN_FOLDER;
use crate::listing::{Line, Listing};

pub(crate) const MODULE_ID: &str = "--module_id_file_name";
pub(crate) const MAKES_MODULE_ID: &str = "--gen_module_id_file";
pub(crate) const STUB: &str = "--stub_file_name";
pub(crate) const FATBIN_SOURCE: &str = "--embedded-fatbin=";
pub(crate) const REGISTRATIONS: &str = "--register-link-binaries=";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tool {
    Preprocessor,
    Cudafe,
    Cicc,
    Ptxas,
    Fatbinary,
    Nvlink,
    HostCompiler,
    HostLinker,
    /// nvcc's own filter, which makes a depfile of preprocessed files.
    DependencyFilter,
}

pub(crate) struct Step<'a> {
    pub(crate) tool: Tool,
    pub(crate) program: &'a [u8],
    pub(crate) args: &'a [Vec<u8>],
    /// The arguments that name an output, or the output of an earlier step.
    pub(crate) files: Vec<FileArg<'a>>,
    /// The outputs of earlier steps that it reads although no argument names them.
    pub(crate) implicit_inputs: Vec<&'a [u8]>,
    /// The user's source that it works on, unless it links.
    pub(crate) source: Option<&'a [u8]>,
    pub(crate) host_flags: HostFlags,
    /// Where the dependency filter writes, unless to standard output.
    pub(crate) depfile: Option<&'a [u8]>,
}

pub(crate) struct FileArg<'a> {
    pub(crate) position: usize,
    /// Where the path is in the argument.
    pub(crate) range: Range<usize>,
    pub(crate) path: &'a [u8],
    pub(crate) access: Access,
}

/// The steps in nvcc's order.
#[derive(Default)]
pub(crate) struct Steps<'a> {
    pub(crate) all: Vec<Step<'a>>,
    producers: HashMap<&'a [u8], usize>,
}

impl<'a> Steps<'a> {
    pub(crate) fn of(listing: &'a Listing) -> Result<Self, Unplanned> {
        let mut steps = Self::default();
        for line in &listing.lines {
            let step = match line {
                Line::Command(words) => steps.command(&words[0], &words[1..])?,
                Line::Depfile(path) => steps.dependency_filter(path.as_deref())?,
                // A new private folder has nothing to remove.
                Line::Remove(path) if temporary_name(path).is_some() => continue,
                Line::Remove(_) => return Err(Unplanned::new("a device link with --keep")),
            };
            if step.paths(Access::Write).chain(step.depfile).any(|path| path == b"-") {
                return Err(Unplanned::new("an output named '-'"));
            }
            for path in step.paths(Access::Write) {
                let is_shared = step.value(REGISTRATIONS) == Some(path);
                if *steps.producers.entry(path).or_insert(steps.all.len()) < steps.all.len()
                    && !is_shared
                {
                    return Err(Unplanned::naming(
                        "two steps that write one file",
                        file_name(path),
                    ));
                }
            }
            steps.all.push(step);
        }
        if steps.all.is_empty() {
            Err(Unplanned::new("a command with no steps"))
        } else {
            Ok(steps)
        }
    }

    pub(crate) fn producer(&self, path: &[u8]) -> Option<&Step<'a>> {
        self.producers.get(path).map(|&position| &self.all[position])
    }

    pub(crate) fn readers<'s>(&'s self, path: &'s [u8]) -> impl Iterator<Item = &'s Step<'a>> {
        self.all.iter().filter(move |step| {
            step.paths(Access::Read).any(|it| it == path) || step.implicit_inputs.contains(&path)
        })
    }

    fn command(&self, program: &'a [u8], args: &'a [Vec<u8>]) -> Result<Step<'a>, Unplanned> {
        let unknown = || Unplanned::naming("one of nvcc's steps", file_name(program));
        let mut step = Step::new(tool_of(program, args).ok_or_else(unknown)?, program, args);
        for (position, arg) in args.iter().enumerate() {
            let written = step.written_range(position).map(|range| (range, Access::Write));
            match written.or_else(|| Some((self.read_range(arg)?, Access::Read))) {
                Some((range, access)) => {
                    let path = &arg[range.clone()];
                    step.files.push(FileArg { position, range, path, access });
                }
                None if arg.contains_str(STAND_IN_FOLDER) => return Err(unknown()),
                None => {}
            }
        }
        // For a virtual architecture, `ptxas` only checks the PTX.
        if step.paths(Access::Write).next().is_none() && step.tool != Tool::Ptxas {
            return Err(unknown());
        }
        let first_input = step.paths(Access::Read).find_map(|path| self.producer(path));
        step.source = match step.tool {
            Tool::Nvlink | Tool::HostLinker => None,
            _ if first_input.is_some() => first_input.and_then(|producer| producer.source),
            Tool::Preprocessor | Tool::HostCompiler => step.operand().map(|at| &args[at][..]),
            // It starts from the user's PTX or cubins.
            _ => return Err(unknown()),
        };
        if matches!(step.tool, Tool::Preprocessor | Tool::HostCompiler) {
            step.host_flags = HostFlags::check(args)?;
        }
        match (step.tool, first_input) {
            (Tool::HostCompiler, Some(cudafe)) if cudafe.tool == Tool::Cudafe => {
                step.implicit_inputs = self.included_by(cudafe).ok_or_else(unknown)?.into();
            }
            (Tool::Preprocessor, Some(_)) => return Err(unknown()),
            _ => {}
        }
        Ok(step)
    }

    /// The host's source includes one architecture's stub, which includes the fatbin as C.
    fn included_by(&self, cudafe: &Step<'a>) -> Option<[&'a [u8]; 2]> {
        let beside = |file: &[u8], name: &[u8]| {
            let path = [&file[..file.len() - file_name(file).len()], name].concat();
            self.producers.get_key_value(&path[..]).map(|(path, _)| *path)
        };
        let stub = beside(cudafe.value("--gen_c_file_name")?, cudafe.value(STUB)?)?;
        Some([stub, beside(stub, self.producer(stub)?.value("--include_file_name")?)?])
    }

    /// Where `arg` names an earlier output: alone, as `…,file=PATH`, or as `-DNAME="PATH"`.
    fn read_range(&self, arg: &[u8]) -> Option<Range<usize>> {
        let image = arg.find(",file=").map(|at| at + ",file=".len()..arg.len());
        let define = arg.find("FILE=\"").map(|at| at + "FILE=\"".len()..arg.len() - 1);
        let is_output = |range: &Range<usize>| {
            arg.get(range.clone()).is_some_and(|path| self.producers.contains_key(path))
        };
        [Some(0..arg.len()), image, define].into_iter().flatten().find(is_output)
    }

    /// The listing does not say whose it is, but the filters come in the order of the sources.
    fn dependency_filter(&self, depfile: Option<&'a [u8]>) -> Result<Step<'a>, Unplanned> {
        let of_tool = |tool| self.all.iter().filter(move |step| step.tool == tool);
        let is_filtered = |source| of_tool(Tool::DependencyFilter).any(|it| it.source == source);
        let source = of_tool(Tool::Preprocessor).map(|it| it.source).find(|&it| !is_filtered(it));
        let source = source.ok_or_else(|| Unplanned::new("a depfile without a source"))?;
        let preprocessors = of_tool(Tool::Preprocessor).filter(|step| step.source == source);
        let implicit_inputs = preprocessors.flat_map(|step| step.paths(Access::Write)).collect();
        Ok(Step { implicit_inputs, source, depfile, ..Step::new(Tool::DependencyFilter, b"", &[]) })
    }
}

impl<'a> Step<'a> {
    fn new(tool: Tool, program: &'a [u8], args: &'a [Vec<u8>]) -> Self {
        let (files, implicit_inputs, host_flags) = Default::default();
        Self {
            tool,
            program,
            args,
            files,
            implicit_inputs,
            source: None,
            host_flags,
            depfile: None,
        }
    }

    pub(crate) fn has(&self, flag: &str) -> bool {
        self.args.iter().any(|arg| arg == flag.as_bytes())
    }

    /// The word after `flag`, or the rest of its word if `flag` ends in `=`.
    pub(crate) fn value(&self, flag: &str) -> Option<&'a [u8]> {
        if flag.ends_with('=') {
            return self.args.iter().rev().find_map(|arg| arg.strip_prefix(flag.as_bytes()));
        }
        let position = self.args.iter().rposition(|arg| arg == flag.as_bytes())?;
        self.args.get(position + 1).map(Vec::as_slice)
    }

    pub(crate) fn paths(&self, access: Access) -> impl Iterator<Item = &'a [u8]> + use<'a, '_> {
        self.files.iter().filter(move |file| file.access == access).map(|file| file.path)
    }

    /// The position of the file that the host compiler starts from. nvcc puts it before `-o`.
    pub(crate) fn operand(&self) -> Option<usize> {
        self.args.iter().rposition(|arg| arg == b"-o")?.checked_sub(1)
    }

    fn written_range(&self, position: usize) -> Option<Range<usize>> {
        let flags: &[&str] = match self.tool {
            Tool::Cudafe => &["--gen_c_file_name"],
            Tool::Cicc => &["-o", "-olto", "--gen_c_file_name", "--gen_device_file_name", STUB],
            Tool::Fatbinary => &["--create=", FATBIN_SOURCE],
            Tool::Nvlink => &["-o", REGISTRATIONS],
            _ => &["-o"],
        };
        let module_id = self.has(MAKES_MODULE_ID).then_some(&MODULE_ID);
        let arg = &self.args[position];
        flags.iter().chain(module_id).find_map(|flag| match flag.ends_with('=') {
            true => arg.starts_with_str(flag).then_some(flag.len()..arg.len()),
            false => {
                (position > 0 && self.args[position - 1] == flag.as_bytes()).then_some(0..arg.len())
            }
        })
    }
}

fn tool_of(program: &[u8], args: &[Vec<u8>]) -> Option<Tool> {
    let has = |flag: &[u8]| args.iter().any(|arg| arg == flag);
    Some(match file_name(program) {
        b"cudafe++" => Tool::Cudafe,
        b"cicc" => Tool::Cicc,
        b"ptxas" => Tool::Ptxas,
        b"fatbinary" => Tool::Fatbinary,
        b"nvlink" => Tool::Nvlink,
        name if !is_gcc_or_clang(name) => return None,
        _ if has(b"-E") => Tool::Preprocessor,
        _ if has(b"-c") => Tool::HostCompiler,
        _ => Tool::HostLinker,
    })
}

/// Their names may have a triple before them, and a version after.
fn is_gcc_or_clang(name: &[u8]) -> bool {
    let names = ["gcc", "g++", "cc", "c++", "clang", "clang++"];
    name.split_str("-").any(|part| names.iter().any(|it| part == it.as_bytes()))
}

/// The name of a file that nvcc would remove at its end.
pub(crate) fn temporary_name(path: &[u8]) -> Option<&[u8]> {
    let name = path.strip_prefix(STAND_IN_FOLDER.as_bytes())?.strip_prefix(b"/")?;
    (!name.contains(&b'/')).then_some(name)
}

pub(crate) fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit_str("/").next().unwrap_or(path)
}

pub(crate) fn as_path(path: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(path))
}

/// A random ID ends in a hash of the time and a process ID, as in `_e029c7ac_30254`.
pub(crate) fn is_random_module_id(module_id: &[u8]) -> bool {
    let mut parts = module_id.trim_ascii_end().rsplit_str("_");
    parts.next().is_some_and(|process| process.iter().all(u8::is_ascii_digit))
        && parts.next().is_some_and(|it| it.len() == 8 && it.iter().all(u8::is_ascii_hexdigit))
}

#[test]
fn only_an_id_with_a_process_number_is_random_module_id() {
    assert!(is_random_module_id(b"_7927367e_4_n_cu_e029c7ac_30254"));
    for id in ["_7927367e_4_n_cu_00000005", "_d32efef5_4_l_cu_7282885f", "_21442628_4_a_cu__Z1gv"] {
        assert!(!is_random_module_id(id.as_bytes()), "{id}");
    }
}
