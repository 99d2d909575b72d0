//! Settings in `offcc.toml`. The rest of offcc reads only variables, so this sets those that the
//! user has not, and offcc's own child processes inherit them.

mod file;
pub(crate) mod show;
mod table;

use std::env;
use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;

use file::{Entry, Files};
use table::SETTINGS;

/// The working folder for which a parent process has read the files.
const READ_FOR: &str = "OFFCC_INTERNAL_SETTINGS_FOLDER";

/// Sets the variables from the files.
///
/// # Safety
///
/// The process must have no other thread.
pub(crate) unsafe fn load() -> Result<()> {
    // Whatever needs the working folder reports that it is gone.
    let working_dir = env::current_dir().unwrap_or_default();
    // The parent may have changed a variable on purpose, as the doctor does.
    if env::var_os(READ_FOR).is_some_and(|folder| folder == working_dir) {
        return Ok(());
    }
    // SAFETY: the caller's promise.
    unsafe { apply(&Files::find(&working_dir).read()?, &working_dir) };
    Ok(())
}

/// Returns the entries that took effect. Of those for one setting, the first wins.
///
/// # Safety
///
/// The process must have no other thread.
unsafe fn apply<'e>(entries: &'e [Entry], working_dir: &Path) -> Vec<&'e Entry> {
    // SAFETY: the caller's promise.
    let set = |name: &str, value: &OsString| unsafe { env::set_var(name, value) };
    // SAFETY: the same.
    let remove = |name: &str| unsafe { env::remove_var(name) };

    // A program that offcc ran has started this build, and the outer build's files do not apply.
    if env::var_os(READ_FOR).is_some() {
        remove(READ_FOR);
        for variable in SETTINGS.iter().map(|setting| setting.variable()) {
            if env::var_os(copy_of(&variable)) == env::var_os(&variable) {
                remove(&variable);
            }
            remove(&copy_of(&variable));
        }
    }
    let mut applied = Vec::new();
    for entry in entries {
        let variable = entry.setting.variable();
        if env::var_os(&variable).is_none() {
            set(&variable, &entry.value);
            set(&copy_of(&variable), &entry.value);
            applied.push(entry);
        }
    }
    if !entries.is_empty() {
        set(READ_FOR, &working_dir.into());
    }
    applied
}

/// The variable that keeps a file's value, to tell it from one that the user has set since.
fn copy_of(variable: &str) -> String {
    format!("OFFCC_INTERNAL_FILE_{variable}")
}
