//! Reads Clang's configuration files, whose SDK flags count as if they were on the command line.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use offcc_options::{Invocation, SdkFlags};

use crate::Clang;
use crate::sdk::variable;

/// Limits nested includes. Clang itself reports files that include each other.
const DEEPEST: usize = 8;

impl Clang {
    /// What the command line, a wrapper and this Clang's configuration files say about CUDA and ROCm.
    pub fn sdk_flags(&self, invocation: &Invocation) -> SdkFlags {
        let given = invocation.sdk_flags(self.wrapper_flags());
        let user = variable("HOME").map(|(home, _)| home.join(".config/clang"));
        let dirs = user.into_iter().chain(["/etc/clang".into()]).filter(|dir| dir.exists());
        let dirs: Vec<_> = dirs.chain(self.prefix().map(|prefix| prefix.join("bin"))).collect();
        let has_defaults =
            !given.without_default_config && variable("CLANG_NO_DEFAULT_CONFIG").is_none();
        let defaults = if has_defaults { self.default_config_names() } else { Vec::new() };
        let mut words = Vec::new();
        for name in defaults.iter().chain(&given.config_files) {
            let file = match name.components().count() {
                1 => dirs.iter().map(|dir| dir.join(name)).find(|file| file.is_file()),
                _ => Some(name.clone()),
            };
            if let Some(file) = file {
                read(&file, 0, &mut words);
            }
        }
        if words.is_empty() {
            given
        } else {
            invocation.sdk_flags(&[&words, self.wrapper_flags()].concat())
        }
    }

    /// The host's triple is not known before Clang has run, so each usual vendor is tried.
    fn default_config_names(&self) -> Vec<PathBuf> {
        let driver = if self.is_cxx() { "clang++" } else { "clang" };
        let of_vendor = |vendor| {
            let triple = format!("{}-{vendor}-linux-gnu", env::consts::ARCH);
            [format!("{triple}.cfg"), format!("{triple}-{driver}.cfg")]
        };
        let names = ["pc", "unknown", "conda", "redhat", "suse"].into_iter().flat_map(of_vendor);
        [format!("{driver}.cfg")].into_iter().chain(names).map(PathBuf::from).collect()
    }
}

/// Appends the words of `file`. Quoted spaces are not handled: offcc mainly needs to know which SDK
/// flags are present, and Clang reads their values itself.
fn read(file: &Path, depth: usize, words: &mut Vec<OsString>) {
    let folder = file.parent().unwrap_or(file);
    let text = fs::read(file).unwrap_or_default();
    let text = String::from_utf8_lossy(&text);
    let lines = text.trim_start_matches('\u{feff}').lines();
    let lines = lines.filter(|line| !line.trim_start().starts_with('#'));
    for word in lines.flat_map(str::split_whitespace) {
        let word = word.replace(['"', '\''], "").replace("<CFGDIR>", &folder.to_string_lossy());
        match word.strip_prefix('@').or(word.strip_prefix("--config=")) {
            Some(name) if depth < DEEPEST => read(&folder.join(name), depth + 1, words),
            _ => words.push(word.trim_start_matches('$').into()),
        }
    }
}
