//! ccache or sccache between offcc and the compiler: named on the command line, or behind a link
//! that has the compiler's name.

mod host_compiler;

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;

pub(crate) use host_compiler::bypass_for_host_compiler;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Ccache,
    Sccache,
}

impl Kind {
    /// By the file's name, so `program` must not be a link in a compiler's place.
    pub(crate) fn of(program: &Path) -> Option<Self> {
        // A version may follow. Any other name is that of somebody's wrapper.
        let (kind, rest) = Self::and_rest_of(program)?;
        rest.iter().all(|it| it.is_ascii_digit() || b"-.v".contains(it)).then_some(kind)
    }

    /// The kind that the file's name starts with, and the rest of that name.
    pub(crate) fn and_rest_of(program: &Path) -> Option<(Self, &[u8])> {
        let name = program.file_name()?.as_bytes();
        let kinds = [("ccache", Self::Ccache), ("sccache", Self::Sccache)];
        kinds
            .into_iter()
            .find_map(|(start, kind)| Some((kind, name.strip_prefix(start.as_bytes())?)))
    }
}

pub(crate) struct Launcher {
    pub(crate) program: PathBuf,
    /// ccache's `KEY=VALUE` arguments, which go before the compiler.
    settings: Vec<OsString>,
}

impl Launcher {
    /// The launcher that `args` start with, and the arguments after it.
    pub(crate) fn split(args: &[OsString]) -> Result<Option<(Self, &[OsString])>> {
        let Some((name, rest)) = args.split_first() else { return Ok(None) };
        if !Path::new(name).file_name().is_some_and(|it| it == "ccache" || it == "sccache") {
            return Ok(None);
        }
        let program = (which::which(name).ok())
            .with_context(|| format!("cannot find the launcher '{}'", name.display()))?;
        let is_setting = |word: &&OsString| {
            let key = word.as_bytes().split_once_str("=").map(|(key, _)| key);
            key.is_some_and(|key| key.iter().all(|&it| it.is_ascii_alphanumeric() || it == b'_'))
        };
        let (settings, rest) = rest.split_at(rest.iter().take_while(is_setting).count());
        Ok(Some((Self { program, settings: settings.into() }, rest)))
    }

    /// The launcher that `compiler` is a symbolic link to.
    pub(crate) fn behind_link(compiler: &Path) -> Option<Self> {
        let program = compiler.canonicalize().ok()?;
        let is_link = Kind::of(&program).is_some() && Kind::of(compiler).is_none();
        is_link.then_some(Self { program, settings: Vec::new() })
    }

    /// The compiler that the launcher would run for `name`, passing over links to itself or offcc.
    pub(crate) fn find_compiler(&self, name: &OsStr) -> Result<PathBuf> {
        let [compiler, folders] = self.search_settings()?;
        let name = Path::new(compiler.as_deref().unwrap_or(name));
        let is_link = |path: &Path| Self::behind_link(path).is_some();
        let is_path = name.as_os_str().as_bytes().contains(&b'/');
        let name =
            name.file_name().filter(|_| is_path && is_link(name)).unwrap_or(name.as_os_str());
        let offcc = env::current_exe().ok();
        let is_compiler = |path: &PathBuf| !is_link(path) && path.canonicalize().ok() != offcc;
        let found = which::which_in_all(name, folders.or_else(|| env::var_os("PATH")), ".");
        found.ok().and_then(|mut paths| paths.find(is_compiler)).with_context(|| {
            let (name, launcher) = (name.display(), self.program.display());
            format!("cannot find the compiler '{name}' for '{launcher}'")
        })
    }

    /// The launcher's arguments for running `compiler` with `args`.
    pub(crate) fn args(&self, compiler: &Path, args: &[OsString]) -> Vec<OsString> {
        [&self.settings[..], &[compiler.into()], args].concat()
    }

    /// ccache's settings `compiler` and `path`. It is asked, since they may be in any of its files.
    fn search_settings(&self) -> Result<[Option<OsString>; 2]> {
        if Kind::of(&self.program) != Some(Kind::Ccache) {
            return Ok([None, None]);
        }
        let failure = || format!("'{} --show-config' failed", self.program.display());
        let output = Command::new(&self.program).arg("--show-config").output();
        let output = output.with_context(failure)?;
        ensure!(
            output.status.success(),
            "{}: {}",
            failure(),
            output.stderr.trim_ascii_end().as_bstr()
        );
        Ok(["compiler", "path"].map(|key| {
            let (on_command_line, in_listing) = (format!("{key}="), format!(") {key} = "));
            let mut given = self.settings.iter().rev();
            let given = given.find_map(|it| it.as_bytes().strip_prefix(on_command_line.as_bytes()));
            let listed =
                || output.stdout.lines().find_map(|it| Some(it.split_once_str(&in_listing)?.1));
            given.or_else(listed).filter(|it| !it.is_empty()).map(|it| OsStr::from_bytes(it).into())
        }))
    }
}
