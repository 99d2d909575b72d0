//! Reads a link's inputs into plain data: its objects, their device code, and the linker's steps.
//!
//! A file that is missing or in an unknown format is skipped. The host linker will report it.

mod contents;
mod device_file;
mod merged;
mod script;
mod symbols;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use memmap2::Mmap;
use offcc_formats::{Region, archive, bitcode, bundle, elf, offload_binary};
use typed_arena::Arena;

use crate::host_line::{HostLine, Item, Mode};
use crate::target::Family;
use contents::Contents;
pub(crate) use device_file::{DeviceFile, Format, Kind, OffloadDriver};
pub(crate) use symbols::{Symbol, demangled};

const OPENMP_RUNTIME: &str = "libomptarget.devicertl.a";
/// Archives of a toolkit's own device code, which is built for every architecture.
const RUNTIME_ARCHIVES: [&str; 2] = [OPENMP_RUNTIME, "libcudadevrt.a"];

/// Owns the bytes that [`Inputs`] points into.
#[derive(Default)]
pub(crate) struct Store {
    files: Arena<Mmap>,
    buffers: Arena<Vec<u8>>,
}

#[derive(Default)]
pub(crate) struct Inputs<'a> {
    pub(crate) objects: Vec<Object<'a>>,
    pub(crate) steps: Vec<Step>,
    /// Symbols that linker scripts leave undefined.
    pub(crate) roots: Vec<&'a [u8]>,
    /// The argument indices of the archives and shared libraries that the command line names by
    /// path.
    pub(crate) named_libraries: Vec<usize>,
}

/// An object file, archive member or shared library.
pub(crate) struct Object<'a> {
    /// For messages: `a.o` or `libb.a(c.o)`.
    pub(crate) name: String,
    /// The file's or the member's own name.
    pub(crate) path: PathBuf,
    /// Its index among the linker's arguments, if it is an argument of its own.
    pub(crate) arg: Option<usize>,
    /// Whether it is linked only if something needs it.
    pub(crate) lazy: bool,
    /// Whether it is a member of one of the [`RUNTIME_ARCHIVES`].
    pub(crate) is_runtime: bool,
    pub(crate) contents: Contents<'a>,
}

/// What the host linker does next. The numbers are positions in [`Inputs::objects`].
#[derive(Clone, Debug)]
pub(crate) enum Step {
    Load(usize),
    Search(Range<usize>),
    StartGroup,
    EndGroup,
}

impl<'a> Inputs<'a> {
    pub(crate) fn scan(line: &HostLine, store: &'a Store) -> Self {
        let (inputs, known, scripts) = Default::default();
        let mut scanner = Scanner { line, store, inputs, known, scripts };
        for item in &line.items {
            scanner.add(item);
        }
        scanner.add_openmp_runtime();
        scanner.inputs
    }
}

impl<'a> Object<'a> {
    /// The device code that awaits a link.
    pub(crate) fn device_files(&self) -> &[DeviceFile<'a>] {
        &self.contents.device_files
    }

    pub(crate) fn host_symbols(&self) -> Vec<Symbol<'a>> {
        symbols::read(self.contents.host)
    }

    /// Fails if the device code could not be read. Call it only for objects that the program uses.
    pub(crate) fn check(&self) -> Result<()> {
        let Some(error) = &self.contents.error else { return Ok(()) };
        Err(anyhow!("cannot read the device code in '{}': {error:#}", self.name))
    }
}

/// Device and inode numbers.
type FileId = (u64, u64);

struct Scanner<'a, 'line> {
    line: &'line HostLine,
    store: &'a Store,
    inputs: Inputs<'a>,
    /// The objects of each file seen, and whether it is an archive.
    known: HashMap<FileId, (Range<usize>, bool)>,
    /// The linker scripts being read, to stop a script that includes itself.
    scripts: Vec<FileId>,
}

impl<'a> Scanner<'a, '_> {
    fn add(&mut self, item: &Item) {
        match item {
            Item::File { path, arg, mode } => self.add_file(path, *arg, *mode),
            Item::Library { name, mode } => self.add_library(name, *mode),
            Item::StartGroup => self.inputs.steps.push(Step::StartGroup),
            Item::EndGroup => self.inputs.steps.push(Step::EndGroup),
        }
    }

    /// Adds OpenMP's device runtime, which Clang 19 passes only to a link with `-fopenmp` and an
    /// offload target. The archive has no host code, so the host link does not need it.
    fn add_openmp_runtime(&mut self) {
        let mut device_files = self.inputs.objects.iter().flat_map(Object::device_files);
        if device_files.any(|it| it.kind == Some(Kind::OpenMp) && it.target.family() != Family::Cpu)
            && let Some(path) = self.line.search(&[OPENMP_RUNTIME.into()])
        {
            self.add_file(&path, None, Mode::default());
        }
    }

    fn add_library(&mut self, name: &OsStr, mode: Mode) {
        if let Some(path) = self.line.find_library(name, mode) {
            self.add_file(&path, None, mode);
        }
    }

    fn add_file(&mut self, path: &Path, arg: Option<usize>, mode: Mode) {
        let Some(id) = identify(path) else { return };
        if !self.known.contains_key(&id) {
            let Some(bytes) = self.store.map(path) else { return };
            let first = self.inputs.objects.len();
            let is_archive = archive::is_archive(bytes);
            if is_archive {
                self.add_members(path, bytes);
            } else if is_object(bytes) {
                self.add_object(path.display().to_string(), path, bytes).arg = arg;
            } else {
                return self.add_script(path, id, bytes, mode);
            }
            self.known.insert(id, (first..self.inputs.objects.len(), is_archive));
        }
        let (objects, is_archive) = self.known[&id].clone();
        if is_archive || self.inputs.objects[objects.start].contents.is_shared_library {
            self.inputs.named_libraries.extend(arg);
        }
        if (is_archive || mode.lazy) && !mode.whole_archive {
            return self.inputs.steps.push(Step::Search(objects));
        }
        for object in objects {
            self.inputs.objects[object].lazy = false;
            self.inputs.steps.push(Step::Load(object));
        }
    }

    fn add_object(&mut self, name: String, path: &Path, bytes: &'a [u8]) -> &mut Object<'a> {
        let (path, contents) = (path.to_owned(), Contents::read(bytes, self.store));
        let object = Object { name, path, arg: None, lazy: true, is_runtime: false, contents };
        self.inputs.objects.push(object);
        self.inputs.objects.last_mut().expect("just pushed")
    }

    fn add_members(&mut self, path: &Path, bytes: &'a [u8]) {
        let is_runtime = RUNTIME_ARCHIVES.iter().any(|name| path.ends_with(name));
        for member in archive::read(Region::new(bytes)).unwrap_or_default() {
            let own_name = Path::new(OsStr::from_bytes(member.name));
            let data = member.data.map(Region::bytes).or_else(|| {
                let path = path.with_file_name(own_name);
                identify(&path).and_then(|_| self.store.map(&path))
            });
            if let Some(data) = data.filter(|data| is_object(data)) {
                let name = format!("{}({})", path.display(), own_name.display());
                self.add_object(name, own_name, data).is_runtime = is_runtime;
            }
        }
    }

    fn add_script(&mut self, path: &Path, id: FileId, text: &'a [u8], mode: Mode) {
        if self.scripts.contains(&id) {
            return;
        }
        self.scripts.push(id);
        for command in script::commands(text) {
            match command {
                script::Command::Input([b'-', b'l', name @ ..]) => {
                    self.add_library(OsStr::from_bytes(name), mode);
                }
                script::Command::Input(name) => {
                    let name = OsStr::from_bytes(name);
                    let places = [path.with_file_name(name), self.line.under_sysroot(name)];
                    let found = places.into_iter().find(|path| path.is_file());
                    let found = found.or_else(|| self.line.search(&[name.into()]));
                    if let Some(path) = found {
                        self.add_file(&path, None, mode);
                    }
                }
                script::Command::StartGroup => self.add(&Item::StartGroup),
                script::Command::EndGroup => self.add(&Item::EndGroup),
                script::Command::Undefined(symbol) => self.inputs.roots.push(symbol),
            }
        }
        self.scripts.pop();
    }
}

impl Store {
    fn map(&self, path: &Path) -> Option<&[u8]> {
        let file = File::open(path).ok()?;
        // SAFETY: like the linkers, this relies on inputs not changing during the link.
        Some(self.files.alloc(unsafe { Mmap::map(&file) }.ok()?))
    }

    fn keep(&self, bytes: Vec<u8>) -> &[u8] {
        self.buffers.alloc(bytes)
    }
}

/// `None` for all but regular files: reading a pipe would take its bytes from the linker.
fn identify(path: &Path) -> Option<FileId> {
    let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
    Some((metadata.dev(), metadata.ino()))
}

fn is_object(bytes: &[u8]) -> bool {
    let is_elf_or_package =
        [elf::MAGIC, offload_binary::MAGIC].iter().any(|it| bytes.starts_with(it));
    is_elf_or_package || bitcode::is_bitcode(bytes) || bundle::is_bundle(bytes)
}
