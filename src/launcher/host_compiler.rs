//! Takes ccache's link out from between nvcc and its host compiler. The cache cannot follow what
//! ccache does, so it would store none of that compiler's jobs.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Launcher;

const FLAGS: [&str; 2] = ["-ccbin", "--compiler-bindir"];
/// nvcc uses this only if no flag names a host compiler.
const VARIABLE: &str = "NVCC_CCBIN";

/// nvcc's `args`, with the real host compiler wherever they or the environment name a link.
///
/// # Safety
///
/// It may set a variable, so no other thread may be running.
pub(crate) unsafe fn bypass_for_host_compiler(args: &[OsString]) -> Result<Vec<OsString>> {
    let mut words = args.to_vec();
    let mut is_named = false;
    for (position, word) in words.iter_mut().enumerate() {
        let follows_flag = position > 0 && FLAGS.iter().any(|flag| args[position - 1] == *flag);
        let joined = FLAGS
            .iter()
            .find_map(|flag| word.as_bytes().strip_prefix(flag.as_bytes())?.strip_prefix(b"="));
        let Some(value) = joined.or(follows_flag.then_some(word.as_bytes())) else { continue };
        is_named = true;
        if let Some(real) = behind_link(OsStr::from_bytes(value))? {
            let flag = &word.as_bytes()[..word.len() - value.len()];
            *word = OsStr::from_bytes(&[flag, real.as_os_str().as_bytes()].concat()).into();
        }
    }
    if !is_named {
        let real = match env::var_os(VARIABLE).filter(|it| !it.is_empty()) {
            Some(name) => behind_link(&name)?,
            None => behind_links_in(Path::new(""))?,
        };
        if let Some(real) = real {
            // SAFETY: the caller's promise.
            unsafe { env::set_var(VARIABLE, real) };
        }
    }
    Ok(words)
}

/// `name` is a compiler, or a folder of them.
fn behind_link(name: &OsStr) -> Result<Option<PathBuf>> {
    if Path::new(name).is_dir() { behind_links_in(name.as_ref()) } else { real_compiler(name) }
}

/// nvcc compiles with `gcc` and links with `g++`, so one folder has to stand for both.
fn behind_links_in(folder: &Path) -> Result<Option<PathBuf>> {
    let Some(gcc) = real_compiler(folder.join("gcc").as_os_str())? else { return Ok(None) };
    let gxx = folder.join("g++");
    let gxx = real_compiler(gxx.as_os_str())?.or_else(|| which::which(&gxx).ok());
    let is_pair = gcc.ends_with("gcc") && gxx == Some(gcc.with_file_name("g++"));
    Ok(gcc.parent().filter(|_| is_pair).map(Path::to_owned))
}

/// `None` unless `name` is a link to a launcher.
fn real_compiler(name: &OsStr) -> Result<Option<PathBuf>> {
    let Ok(path) = which::which(name) else { return Ok(None) };
    Launcher::behind_link(&path).map(|it| it.find_compiler(path.as_os_str())).transpose()
}
