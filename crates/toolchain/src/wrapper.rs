//! Sees through a program that runs Clang with further flags, as Spack's compiler wrappers do.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::parse_commands;

/// With `-###`, these make Clang name itself and repeat its whole command line. The command links,
/// because some wrappers add their libraries only then.
const PROBE: [&str; 8] = [RECORD, "-Qunused-arguments", "-w", "-x", "c++", SOURCE, "-x", "none"];
const RECORD: &str = "-frecord-command-line";
const SOURCE: &str = "/dev/null";

/// The real Clang that a wrapper runs, and the flags that it adds.
#[derive(Clone, Debug)]
pub(crate) struct Wrapped {
    pub(crate) clang: PathBuf,
    /// The probe's command line as Clang got it, so with the wrapper's flags.
    pub(crate) flags: Vec<OsString>,
}

impl Wrapped {
    /// Probes `program` with `-###`. `None` if it is Clang itself, or prints no recorded command.
    pub(crate) fn behind(program: &Path, real_path: &Path) -> Option<Self> {
        if is_clang_itself(real_path) {
            return None;
        }
        // A wrapper may turn the recording off. Clang applies this variable last, so it wins.
        let mut edits = env::var_os("CCC_OVERRIDE_OPTIONS").unwrap_or_default();
        edits.push(format!(" +{RECORD}"));
        let mut probe = Command::new(program);
        probe.arg("-###").args(PROBE);
        let output = probe.env("CCC_OVERRIDE_OPTIONS", edits).output().ok()?;
        parse_commands(&output.stderr).iter().find_map(|command| {
            let recorded = command.iter().skip_while(|it| *it != "-record-command-line").nth(1)?;
            Some(Self { clang: PathBuf::from(&command[0]), flags: split(recorded.as_bytes()) })
        })
    }

    /// The flags that come before the user's inputs, and those that come after.
    pub(crate) fn flags_around_inputs(&self) -> [&[OsString]; 2] {
        let mut parts = self.flags.splitn(2, |flag| flag == SOURCE);
        [parts.next(), parts.next()].map(Option::unwrap_or_default)
    }
}

/// Wrappers are scripts, or programs of another name, such as ccache.
fn is_clang_itself(path: &Path) -> bool {
    let mut magic = [0; 4];
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"clang"))
        && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == *b"\x7fELF"
}

/// The arguments of a recorded command, in which only spaces and backslashes are escaped.
fn split(command: &[u8]) -> Vec<OsString> {
    let (mut words, mut word) = (Vec::new(), Vec::new());
    let mut bytes = command.iter().chain(b" ");
    while let Some(&byte) = bytes.next() {
        match byte {
            b' ' => words.push(OsString::from_vec(std::mem::take(&mut word))),
            b'\\' => word.extend(bytes.next()),
            _ => word.push(byte),
        }
    }
    words.into_iter().skip(1).collect()
}
