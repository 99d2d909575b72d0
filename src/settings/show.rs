//! `offcc config`: each setting's value, and where it came from.

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use offcc_remote::RemoteConfig;
use offcc_toolchain::Clang;

use super::file::Files;
use super::table::{SETTINGS, Scope, Setting};
use crate::{dispatch, environment, nvcc};

/// # Safety
///
/// The process must have no other thread.
pub(crate) unsafe fn run(args: &[OsString]) -> Result<()> {
    let out = &mut io::stdout().lock();
    if offcc_cli::parse(offcc_cli::commands::config(), args, out)?.is_none() {
        return Ok(());
    }
    let working_dir = environment::working_dir()?;
    let files = Files::find(&working_dir);
    let entries = files.read()?;
    // SAFETY: the caller's promise.
    let applied = unsafe { super::apply(&entries, &working_dir) };

    // A secret in the wrong variable is an error, so these checks come before any value is shown.
    RemoteConfig::from_environment()?;
    for setting in SETTINGS {
        let name = setting.variable();
        setting.check(&env::var_os(&name).unwrap_or_default(), &name)?;
    }
    let mut rows = vec![["Key", "Value", "From"].map(String::from)];
    for setting in SETTINGS {
        let value = env::var_os(setting.variable());
        let origin = match applied.iter().find(|entry| entry.setting.key == setting.key) {
            Some(entry) => entry.place.clone(),
            None if value.is_some() => setting.variable(),
            None => "default".into(),
        };
        let value = match value.filter(|value| !value.is_empty()) {
            Some(_) if setting.scope == Scope::Secret => "(hidden)".into(),
            Some(value) => value.to_string_lossy().replace('\n', ","),
            None => default(setting, &working_dir)?,
        };
        rows.push([setting.key.into(), value, origin]);
    }

    print_files(&files, out)?;
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let [keys, values] = [0, 1].map(|column| width(column).unwrap_or(0));
    for [key, value, origin] in &rows {
        writeln!(out, "{key:keys$}  {value:values$}  {origin}")?;
    }
    Ok(())
}

fn default(setting: &Setting, working_dir: &Path) -> Result<String> {
    let path: Option<PathBuf> = match setting.key {
        "clang" => Clang::find().ok().map(|clang| clang.path().into()),
        "nvcc" => nvcc::find("nvcc".as_ref()).ok(),
        "cache_dir" => dispatch::cache_config()?.map(|config| config.folder),
        "base_dir" => environment::base_dir(working_dir),
        _ if setting.default.is_empty() => None,
        _ => return Ok(setting.default.into()),
    };
    Ok(path.map_or("(none)".into(), |path| path.display().to_string()))
}

fn print_files(files: &Files, out: &mut dyn Write) -> io::Result<()> {
    let describe = |path: &Option<PathBuf>| match path {
        Some(path) if path.exists() => path.display().to_string(),
        Some(path) => format!("{} (not there)", path.display()),
        None => "(none)".into(),
    };
    writeln!(out, "Your file:       {}", describe(&files.user))?;
    writeln!(out, "Project's file:  {}", describe(&files.project))?;
    for path in &files.ignored {
        writeln!(out, "Ignored:         {} (another user owns it)", path.display())?;
    }
    writeln!(out)
}
