//! What a linker's command line says about its inputs.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use offcc_options::{joined, split_once, strip_prefix};

/// Options of GNU ld, gold, lld and mold whose value may be the next argument.
const TAKES_VALUE: &str = "A F G I L Map O P R T Tbss Tdata Ttext Ttext-segment Y a audit \
    auxiliary b c call-graph-ordering-file dT default-script defsym depaudit dependency-file \
    dynamic-linker dynamic-list e entry error-handling-script exclude-libs export-dynamic-symbol \
    export-dynamic-symbol-list f filter fini format h hash-style image-base in-implib init \
    just-symbols keep-unique l library library-path m mllvm o oformat out-implib output plugin \
    plugin-opt reproduce require-defined retain-symbols-file rpath rpath-link script \
    section-ordering-file section-start soname symbol-ordering-file sysroot trace-symbol u \
    undefined undefined-glob version-script wrap y z";

/// GNU ld searches these after every `-L`, and Clang does not name them.
const DEFAULT_FOLDERS: [&str; 2] = ["=/usr/local/lib64", "=/usr/local/lib"];

/// The kinds of program that `--linker-path` names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Linker {
    /// GNU ld or gold, which search an archive only at its position on the command line.
    Gnu,
    Lld,
    Mold,
    Archiver,
}

impl Linker {
    pub(crate) fn at(path: &Path) -> Self {
        // `ld` may be a link to any of them.
        let real = path.canonicalize().unwrap_or_default();
        let names = [path, &real].map(|path| path.file_name().unwrap_or_default().as_bytes());
        let mut words = names.iter().flat_map(|name| name.split(|byte| b".-".contains(byte)));
        let kind = words.find_map(|word| match word {
            b"lld" => Some(Self::Lld),
            b"mold" => Some(Self::Mold),
            b"ar" => Some(Self::Archiver),
            _ => None,
        });
        kind.unwrap_or(Self::Gnu)
    }
}

/// An input or a group marker, in the order of the command line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Item {
    /// `arg` is the file's index among the arguments, unless it is the value of an option such as
    /// `-T`.
    File {
        path: PathBuf,
        arg: Option<usize>,
        mode: Mode,
    },
    Library {
        name: OsString,
        mode: Mode,
    },
    StartGroup,
    EndGroup,
}

/// The options that apply to the inputs after them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Mode {
    pub(crate) whole_archive: bool,
    pub(crate) static_only: bool,
    /// Between `--start-lib` and `--end-lib`.
    pub(crate) lazy: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct HostLine {
    pub(crate) items: Vec<Item>,
    pub(crate) folders: Vec<OsString>,
    /// The position of the argument that ends with the output's name, and that name.
    pub(crate) output: Option<(usize, PathBuf)>,
    pub(crate) relocatable: bool,
    /// Symbols that are undefined from the start.
    pub(crate) roots: Vec<Vec<u8>>,
    pub(crate) wrapped: Vec<Vec<u8>>,
    /// Whether `--undefined-glob` is given. offcc cannot predict which archive members that pulls
    /// in.
    pub(crate) has_undefined_glob: bool,
    pub(crate) start_stop_gc: bool,
    pub(crate) dynamic_linker: Option<OsString>,
    pub(crate) run_paths: Vec<OsString>,
    sysroot: OsString,
    mode: Mode,
    saved_modes: Vec<Mode>,
}

impl HostLine {
    pub(crate) fn of_linker(args: &[OsString]) -> Self {
        let mut line = Self::default();
        let mut args = args.iter().enumerate();
        while let Some((at, arg)) = args.next() {
            let Some(option) = strip_prefix(arg, "--").or_else(|| strip_prefix(arg, "-")) else {
                line.add_file(arg, Some(at));
                continue;
            };
            let (name, value) = split_once(option, b'=').unzip();
            match (takes_value(option), name.and_then(takes_value), value) {
                (Some(name), ..) => {
                    if let Some((at, value)) = args.next() {
                        line.apply_value(name, value, at);
                    }
                }
                (_, Some(name), Some(value)) if name.len() > 1 => line.apply_value(name, value, at),
                _ => line.apply_flag(arg, option, at),
            }
        }
        line
    }

    /// For `ar OPERATION ARCHIVE FILES...`.
    pub(crate) fn of_archiver(args: &[OsString]) -> Self {
        let mut line = Self { output: args.get(1).map(|path| (1, path.into())), ..Self::default() };
        for (at, path) in args.iter().enumerate().skip(2) {
            line.add_file(path, Some(at));
        }
        line
    }

    pub(crate) fn output_path(&self) -> &Path {
        self.output.as_ref().map_or(Path::new("a.out"), |(_, path)| path)
    }

    /// The file that `-lNAME` stands for.
    pub(crate) fn find_library(&self, name: &OsStr, mode: Mode) -> Option<PathBuf> {
        let with_suffix = |suffix| OsString::from_iter([&joined("lib", name), OsStr::new(suffix)]);
        match strip_prefix(name, ":") {
            Some(file) => self.search(&[file.into()]),
            None if mode.static_only || self.relocatable => self.search(&[with_suffix(".a")]),
            None => self.search(&[with_suffix(".so"), with_suffix(".a")]),
        }
    }

    /// The first of `names` in the first library folder that has one.
    pub(crate) fn search(&self, names: &[OsString]) -> Option<PathBuf> {
        let named = self.folders.iter().map(OsString::as_os_str);
        named.chain(DEFAULT_FOLDERS.map(OsStr::new)).find_map(|folder| {
            let folder = self.under_sysroot(folder);
            names.iter().map(|name| folder.join(name)).find(|path| path.is_file())
        })
    }

    pub(crate) fn under_sysroot(&self, path: &OsStr) -> PathBuf {
        match strip_prefix(path, "=").or_else(|| strip_prefix(path, "$SYSROOT")) {
            Some(rest) => OsString::from_iter([&self.sysroot, rest]).into(),
            None => path.into(),
        }
    }

    fn add_file(&mut self, path: &OsStr, arg: Option<usize>) {
        self.items.push(Item::File { path: path.into(), arg, mode: self.mode });
    }

    fn apply_value(&mut self, name: &str, value: &OsStr, at: usize) {
        match name {
            "l" | "library" => {
                self.items.push(Item::Library { name: value.into(), mode: self.mode })
            }
            "L" | "library-path" => self.folders.push(value.into()),
            "o" | "output" => self.output = Some((at, value.into())),
            "T" | "script" => self.add_file(value, None),
            "u" | "undefined" | "require-defined" | "e" | "entry" | "init" | "fini" => {
                self.roots.push(value.as_bytes().into());
            }
            "defsym" => {
                let words = value.as_bytes().split(|byte| b"=+-*/() ".contains(byte));
                self.roots.extend(words.skip(1).map(Vec::from));
            }
            "wrap" => self.wrapped.push(value.as_bytes().into()),
            "undefined-glob" => self.has_undefined_glob = true,
            "sysroot" => self.sysroot = value.into(),
            "dynamic-linker" => self.dynamic_linker = Some(value.into()),
            "rpath" => self.run_paths.push(value.into()),
            "z" => self.start_stop_gc |= value == "start-stop-gc",
            _ => {}
        }
    }

    fn apply_flag(&mut self, arg: &OsStr, option: &OsStr, at: usize) {
        match option.as_bytes() {
            b"whole-archive" => self.mode.whole_archive = true,
            b"no-whole-archive" => self.mode.whole_archive = false,
            b"Bstatic" | b"static" | b"dn" | b"non_shared" => self.mode.static_only = true,
            b"Bdynamic" | b"dy" | b"call_shared" => self.mode.static_only = false,
            b"start-lib" => self.mode.lazy = true,
            b"end-lib" => self.mode.lazy = false,
            b"push-state" => self.saved_modes.push(self.mode),
            b"pop-state" => self.mode = self.saved_modes.pop().unwrap_or(self.mode),
            b"(" | b"start-group" => self.items.push(Item::StartGroup),
            b")" | b"end-group" => self.items.push(Item::EndGroup),
            b"r" | b"i" | b"Ur" | b"relocatable" => self.relocatable = true,
            // These two would otherwise be read as `-oFILE`.
            b"omagic" => {}
            long if long.starts_with(b"orphan-handling") => {}
            _ => {
                // A short option with its value joined, such as `-lm`.
                for name in ["l", "L", "o", "T", "u", "z"] {
                    let value = strip_prefix(arg, "-").and_then(|rest| strip_prefix(rest, name));
                    if let Some(value) = value {
                        self.apply_value(name, value, at);
                    }
                }
            }
        }
    }
}

fn takes_value(option: &OsStr) -> Option<&'static str> {
    TAKES_VALUE.split(' ').find(|&name| name == option)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> HostLine {
        HostLine::of_linker(&line.split(' ').map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn values_of_options_are_not_inputs() {
        let line = parse("-o a.o -soname b.so -Map=c.o --version-script d -L e -L=f -u g h.o");
        let file = Item::File { path: "h.o".into(), arg: Some(12), mode: Mode::default() };
        assert_eq!(line.items, [file]);
        assert_eq!(line.folders, ["e", "=f"]);
        assert_eq!(line.output, Some((1, "a.o".into())));
        assert_eq!(line.roots, [b"g"]);
    }

    #[test]
    fn modes_apply_to_later_inputs() {
        let line = parse("--push-state --whole-archive -Bstatic -la --pop-state --library=:b.a");
        let whole = Mode { whole_archive: true, static_only: true, lazy: false };
        let library = |name: &str, mode| Item::Library { name: name.into(), mode };
        assert_eq!(line.items, [library("a", whole), library(":b.a", Mode::default())]);
    }

    #[test]
    fn linkers_are_known_by_name() {
        for (name, kind) in [
            ("x86_64-linux-gnu-ld.gold", Linker::Gnu),
            ("ld.lld-22", Linker::Lld),
            ("llvm-ar-19", Linker::Archiver),
        ] {
            assert_eq!(Linker::at(Path::new(name)), kind);
        }
    }
}
