//! `offcc.toml`, `offcc config` and `offcc version`.

mod builds;
mod errors;
mod sources;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use offcc_testkit::{Finished, Sandbox};

const OFFCC: &str = env!("CARGO_BIN_EXE_offcc");

/// Writes the user's file, and returns its path.
fn write_users(sandbox: &Sandbox, text: impl AsRef<[u8]>) -> PathBuf {
    let path = home(sandbox).join(".config/offcc/offcc.toml");
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
    path
}

fn home(sandbox: &Sandbox) -> PathBuf {
    sandbox.tmp().parent().unwrap().into()
}

fn offcc(sandbox: &Sandbox, line: &str) -> Command {
    let mut command = sandbox.command(OFFCC);
    command.args(line.split(' '));
    command
}

/// What `offcc config` printed.
struct Shown(String);

impl Shown {
    fn by(command: &mut Command) -> Self {
        Self(Finished::of(command).ok().stdout())
    }

    /// The value and its origin.
    fn row(&self, key: &str) -> [String; 2] {
        let rest = self.0.lines().find_map(|line| line.strip_prefix(&format!("{key}  ")));
        let (value, origin) = rest.expect(&self.0).trim().split_once("  ").unwrap();
        [value, origin.trim()].map(String::from)
    }

    fn value(&self, key: &str) -> String {
        self.row(key)[0].clone()
    }

    fn keys(&self) -> Vec<&str> {
        let rows = self.0.lines().skip_while(|line| !line.starts_with("Key  ")).skip(1);
        rows.filter_map(|row| row.split(' ').next()).collect()
    }
}

#[test]
fn version_is_offccs_and_the_flag_is_the_compilers() {
    let sandbox = Sandbox::default();
    let own = sandbox.run(OFFCC, ["version"]).ok().stdout();
    assert!(own.starts_with(concat!("offcc ", env!("CARGO_PKG_VERSION"), " (")), "{own}");
    let compilers = sandbox.run(OFFCC, ["--version"]).ok().stdout();
    assert!(compilers.contains("clang version"), "{compilers}");
}

#[test]
fn each_variable_of_the_manual_is_a_setting() {
    let rows = include_str!("../../docs/configuration.md").lines();
    let cells = rows.filter_map(|row| row.strip_prefix("| `OFFCC_")?.split('|').next());
    let names = cells.flat_map(|cell| cell.split(", `OFFCC_"));
    let mut documented =
        Vec::from_iter(names.map(|name| name.split(['`', '=']).next().unwrap().to_lowercase()));
    documented.sort();
    documented.dedup();
    let shown = Shown::by(&mut offcc(&Sandbox::default(), "config"));
    let mut keys = shown.keys();
    keys.sort();
    assert_eq!(keys, documented);
}
