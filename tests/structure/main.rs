//! Holds the code to the structure that `docs/architecture.md` describes.

mod crates;
mod modules;

use std::fs;
use std::path::{Path, PathBuf};

/// The folder of each package of the workspace.
fn packages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let crates = fs::read_dir(root.join("crates")).unwrap().map(|entry| entry.unwrap().path());
    crates.chain([root.into()]).collect()
}
