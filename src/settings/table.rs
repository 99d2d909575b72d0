//! Every setting, with the values that it takes and the files that may hold it.

use std::ffi::{OsStr, OsString};
use std::num::NonZero;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use offcc_remote::RemoteConfig;

pub(super) struct Setting {
    /// Its variable's name without `OFFCC_`, in lower case.
    pub(super) key: &'static str,
    pub(super) kind: Kind,
    pub(super) scope: Scope,
    /// For `offcc config` to show. It is empty if there is none, or if it depends on the machine.
    pub(super) default: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// A name to find on `PATH`, or a path.
    Program,
    Path,
    /// A number from 1 to this.
    Count(usize),
    Size,
    Choice(&'static [&'static str]),
    /// A variable that any value but 0 switches on.
    Switch,
    /// The remote client checks these two.
    Remote,
    RemotePath,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    /// Either file. A project may come from anyone, so this is only for settings that choose no
    /// program or server, and no file to read results from, to write or to delete.
    Project,
    User,
    /// No file: its value would reach the environment of every tool. It is never shown.
    Secret,
}

pub(super) const SETTINGS: &[Setting] = &[
    user("clang", Kind::Program, ""),
    user("nvcc", Kind::Program, ""),
    project("jobs", Kind::Count(usize::MAX), ""),
    project("ptxas_threads", Kind::Count(u16::MAX as usize), "1"),
    project("cache", Kind::Choice(&["on", "off", "read"]), "on"),
    user("cache_dir", Kind::Path, ""),
    user("cache_size", Kind::Size, "10GiB"),
    project("background", Kind::Choice(&["on", "off"]), "on"),
    project("preamble", Kind::Choice(&["all", "system", "off"]), "all"),
    project("verify", Kind::Switch, "0"),
    project("plain", Kind::Switch, "0"),
    user("trace", Kind::Path, ""),
    project("base_dir", Kind::Path, ""),
    user("remote", Kind::Remote, ""),
    user("remote_mode", Kind::Remote, "execute"),
    user("remote_instance", Kind::Remote, ""),
    user("remote_platform", Kind::Remote, ""),
    Setting { key: "remote_headers", kind: Kind::Remote, scope: Scope::Secret, default: "" },
    user("remote_ca", Kind::RemotePath, ""),
    user("remote_cert", Kind::RemotePath, ""),
    user("remote_key", Kind::RemotePath, ""),
    user("remote_jobs", Kind::Remote, "64"),
    user("remote_force", Kind::Remote, "off"),
    user("remote_timeout", Kind::Remote, "10"),
    user("remote_queue_timeout", Kind::Remote, "60"),
    user("remote_run_timeout", Kind::Remote, "3600"),
];

const fn user(key: &'static str, kind: Kind, default: &'static str) -> Setting {
    Setting { key, kind, scope: Scope::User, default }
}

const fn project(key: &'static str, kind: Kind, default: &'static str) -> Setting {
    Setting { key, kind, scope: Scope::Project, default }
}

impl Setting {
    pub(super) fn variable(&self) -> String {
        format!("OFFCC_{}", self.key.to_uppercase())
    }

    /// Whether the variable may have this value. The error calls the setting `name`.
    pub(super) fn check(&self, value: &OsStr, name: &str) -> Result<()> {
        let text = &*value.to_string_lossy();
        let (is_valid, expected) = match self.kind {
            _ if text.is_empty() => return Ok(()),
            Kind::Program | Kind::Path | Kind::Switch => return Ok(()),
            Kind::Remote | Kind::RemotePath => return self.check_remote(value),
            Kind::Count(most) => (
                text.parse().is_ok_and(|count: NonZero<usize>| count.get() <= most),
                "a positive number".into(),
            ),
            Kind::Size => (text.parse::<ByteSize>().is_ok(), "a size such as 500M or 20G".into()),
            Kind::Choice(words) => (
                words.contains(&text) || words.contains(&"on") && matches!(text, "0" | "1"),
                format!("one of {}", words.join(", ")),
            ),
        };
        let text = text.escape_debug();
        ensure!(is_valid, "invalid value '{text}' in {name}; expected {expected}");
        Ok(())
    }

    /// Checks the value beside others that suit any valid one. Nothing is opened.
    fn check_remote(&self, value: &OsStr) -> Result<()> {
        let variable = self.variable();
        let lookup = |name: &str| -> Option<OsString> {
            match name {
                _ if name == variable => Some(value.into()),
                "OFFCC_REMOTE" => Some("grpcs://localhost".into()),
                "OFFCC_REMOTE_CERT" | "OFFCC_REMOTE_KEY" if self.kind == Kind::RemotePath => {
                    Some("file.pem".into())
                }
                _ => None,
            }
        };
        RemoteConfig::from_variables(lookup).map(drop)
    }
}
