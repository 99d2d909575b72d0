//! Finds the user's and the project's `offcc.toml`, and reads them.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs, str};

use anyhow::{Context, Result, anyhow, bail, ensure};
use toml::de::{DeTable, DeValue};

use super::table::{Kind, SETTINGS, Scope, Setting};

const NAME: &str = "offcc.toml";
const LARGEST_FILE: u64 = 1 << 20;

pub(super) struct Files {
    /// Where the user's file is or would be. `None` if the user has no home.
    pub(super) user: Option<PathBuf>,
    pub(super) project: Option<PathBuf>,
    /// Files that would be the project's, but belong to someone else.
    pub(super) ignored: Vec<PathBuf>,
}

/// A setting's value in a file.
pub(super) struct Entry {
    pub(super) setting: &'static Setting,
    /// As its variable takes it.
    pub(super) value: OsString,
    /// `FILE:LINE`.
    pub(super) place: String,
}

impl Entry {
    fn is_stricter_than(&self, other: &Self) -> bool {
        let strictness = |entry: &Self| match (entry.setting.key, entry.value.to_str()) {
            ("cache", Some("off" | "0")) => 2,
            ("cache", Some("read")) | ("verify" | "plain", Some("1")) => 1,
            _ => 0,
        };
        self.setting.key == other.setting.key && strictness(self) > strictness(other)
    }
}

impl Files {
    pub(super) fn find(working_dir: &Path) -> Self {
        let chosen = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
        let folder = chosen.filter(|it| it.is_absolute()).or_else(|| Some(home()?.join(".config")));
        let user = folder.map(|folder| folder.join("offcc").join(NAME));
        let mut files = Self { user, project: None, ignored: Vec::new() };
        for path in working_dir.ancestors().map(|folder| folder.join(NAME)) {
            // A link counts by its own owner, who chose where it leads.
            let Ok(owner) = path.symlink_metadata().map(|it| it.uid()) else { continue };
            if !is_trusted(owner, working_dir) {
                files.ignored.push(path);
            } else if !files.user.as_ref().is_some_and(|user| is_same_file(user, &path)) {
                files.project = Some(path);
                break;
            }
        }
        files
    }

    /// The project's entries, and then the user's. A project cannot undo the user's caution.
    pub(super) fn read(&self) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for (path, scope) in [(&self.project, Scope::Project), (&self.user, Scope::User)] {
            if let Some(path) = path.as_ref().filter(|path| path.symlink_metadata().is_ok()) {
                let new = read(path, scope)?;
                entries.retain(|old: &Entry| !new.iter().any(|it| it.is_stricter_than(old)));
                entries.extend(new);
            }
        }
        Ok(entries)
    }
}

fn home() -> Option<PathBuf> {
    env::home_dir().filter(|home| home.is_absolute())
}

/// Anyone can put a file into `/tmp`. A container's user often does not own the checkout.
fn is_trusted(owner: u32, working_dir: &Path) -> bool {
    [0, rustix::process::geteuid().as_raw()].contains(&owner)
        || working_dir.metadata().is_ok_and(|folder| folder.uid() == owner)
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    let inode = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    inode(one).is_some_and(|one| Some(one) == inode(other))
}

fn read(path: &Path, scope: Scope) -> Result<Vec<Entry>> {
    let failed = || format!("cannot read '{}'", path.display());
    let real_path = path.canonicalize().with_context(failed)?;
    // A pipe or a device might never end.
    ensure!(real_path.is_file(), "{}: it is not a regular file", failed());
    let size = real_path.metadata().with_context(failed)?.len();
    ensure!(size <= LARGEST_FILE, "{}: it is larger than 1 MiB", failed());
    let bytes = fs::read(&real_path).with_context(failed)?;
    let folder = real_path.parent().unwrap_or(&real_path);

    let place = |offset: usize| {
        let breaks = bytes.iter().take(offset).filter(|&&byte| byte == b'\n');
        format!("{}:{}", path.display(), breaks.count() + 1)
    };
    let text = str::from_utf8(&bytes)
        .map_err(|error| anyhow!("{}: the text is not UTF-8", place(error.valid_up_to())))?;
    // The error's own display would quote the line, which may hold a secret.
    let table = DeTable::parse(text).map_err(|error| {
        anyhow!("{}: {}", place(error.span().map_or(0, |span| span.start)), error.message())
    })?;
    let mut pairs = Vec::from_iter(table.get_ref());
    pairs.sort_by_key(|(key, _)| key.span().start);

    let mut entries = Vec::new();
    for (key, value) in pairs {
        let place = place(key.span().start);
        let setting = setting_named(key.get_ref(), scope).with_context(|| place.clone())?;
        let value = convert(setting, value.get_ref(), folder).with_context(|| place.clone())?;
        entries.push(Entry { setting, value, place });
    }
    Ok(entries)
}

fn setting_named(key: &str, file: Scope) -> Result<&'static Setting> {
    let Some(setting) = SETTINGS.iter().find(|setting| setting.key == key) else {
        let (lower, key) = (key.to_lowercase(), key.escape_debug());
        let distance =
            |it: &&Setting| strsim::osa_distance(it.key, lower.trim_start_matches("offcc_"));
        match SETTINGS.iter().filter(|it| distance(it) <= 2).min_by_key(distance) {
            Some(near) => bail!("unknown key '{key}'; did you mean '{}'?", near.key),
            None => bail!("unknown key '{key}'; see 'offcc config --help'"),
        }
    };
    let variable = setting.variable();
    match (setting.scope, file) {
        (Scope::Secret, _) => bail!("'{key}' is secret, and no file may set it; use {variable}"),
        (Scope::User, Scope::Project) => {
            bail!("a project's file may not set '{key}'; use your own {NAME}, or {variable}")
        }
        _ => Ok(setting),
    }
}

/// The value for the setting's variable. A relative path starts in `folder`.
fn convert(setting: &Setting, value: &DeValue<'_>, folder: &Path) -> Result<OsString> {
    let Setting { key, kind, .. } = *setting;
    let is_path = matches!(kind, Kind::Program | Kind::Path | Kind::RemotePath);
    let text = match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(number) if !is_path => number.to_string(),
        DeValue::Float(number) if !is_path => number.to_string(),
        DeValue::Boolean(is_on) if !is_path => if *is_on { "on" } else { "off" }.into(),
        other => bail!("invalid {} in '{key}'; see 'offcc config --help'", other.type_str()),
    };
    ensure!(!text.contains('\0'), "'{key}' holds a null character");
    setting.check(text.as_ref(), &format!("'{key}'"))?;
    Ok(match (kind, &*text) {
        (_, "") => OsString::new(),
        // As a variable's value, "off" would switch it on.
        (Kind::Switch, "on" | "1") => "1".into(),
        (Kind::Switch, "off" | "0") => "0".into(),
        (Kind::Switch, _) => {
            bail!("invalid value '{}' in '{key}'; expected true or false", text.escape_debug())
        }
        (_, path) if key == "base_dir" && !absolute(path.as_ref(), folder)?.is_dir() => {
            bail!("'{}' in '{key}' is no folder", path.escape_debug())
        }
        (Kind::Program, name) if !name.contains('/') => name.into(),
        (_, path) if is_path => absolute(path.as_ref(), folder)?.into(),
        _ => text.into(),
    })
}

fn absolute(path: &Path, folder: &Path) -> Result<PathBuf> {
    let path = match path.strip_prefix("~") {
        Ok(rest) => home().context("there is no home folder for '~'")?.join(rest),
        Err(_) => folder.join(path),
    };
    Ok(path.components().collect())
}
