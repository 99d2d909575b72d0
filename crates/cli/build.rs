//! Sets `OFFCC_VERSION` for the crate: the version, and in an optimised build the commit.

use std::env;
use std::path::Path;
use std::process::Command;

const ROOT: &str = "../..";
/// What the binary is built from, below `ROOT`.
const SOURCES: [&str; 4] = ["Cargo.lock", "Cargo.toml", "crates", "src"];

fn main() {
    watch(Path::new("build.rs"));
    // A debug build names no commit, or each commit would rebuild every test program.
    let origin = match env::var("OPT_LEVEL").as_deref() {
        Ok("0") => "debug build".into(),
        _ => commit().unwrap_or("unknown commit".into()),
    };
    println!("cargo::rustc-env=OFFCC_VERSION={} ({origin})", env!("CARGO_PKG_VERSION"));
}

fn commit() -> Option<String> {
    let root = Path::new(ROOT);
    // Unpacked sources may lie inside another project's repository.
    root.join(".git").metadata().ok()?;
    let commit = git(&["rev-parse", "--short=12", "HEAD"])?;

    let git_path = |name: &str| Some(root.join(git(&["rev-parse", "--git-path", name])?));
    watch(&git_path("HEAD")?);
    // A packed branch has no file until its next commit, which then changes a folder.
    let branch = git_path(&git(&["rev-parse", "--symbolic-full-name", "HEAD"])?)?;
    watch(branch.ancestors().find(|path| path.exists())?);
    let reftable = root.join(git(&["rev-parse", "--git-common-dir"])?).join("reftable");
    if reftable.exists() {
        watch(&reftable);
    }
    SOURCES.iter().for_each(|name| watch(&root.join(name)));

    let changes = git(&[&["status", "--porcelain", "--"], &SOURCES[..]].concat())?;
    Some(if changes.is_empty() { commit } else { commit + ", modified" })
}

fn git(args: &[&str]) -> Option<String> {
    let mut git = Command::new("git");
    let output = git.args(["--no-optional-locks", "-C", ROOT]).args(args).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim_end().into())
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}
