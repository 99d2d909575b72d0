//! Which of offcc's crates may use which.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use serde_json::Value;

/// Each library crate with those that it uses. A new edge is a change of design: see whether
/// `docs/architecture.md` still holds.
const EDGES: [(&str, &str); 19] = [
    // Leaves.
    ("cc1", ""),
    ("cli", ""),
    ("depfile", ""),
    ("formats", ""),
    ("locks", ""),
    ("options", ""),
    ("remote", ""),
    ("testkit", ""),
    // The core, which reads no compiler's flags. A job only carries the tags of `cc1`.
    ("job", "cc1"),
    ("exec", "job locks"),
    ("cache", "locks"),
    ("cluster", "cache exec remote"),
    ("worker", "cache cluster depfile exec job remote"),
    // Clang's front end.
    ("toolchain", "cc1 job options"),
    ("plan", "cc1 formats job options toolchain"),
    ("link", "exec formats job options toolchain"),
    ("shortcuts", "cache cc1 cluster depfile formats job remote toolchain worker"),
    // nvcc's front end.
    ("nvcc", "cache cluster formats job worker"),
    ("tools", "cli formats options"),
];

#[test]
fn each_crate_uses_exactly_the_listed_ones() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]);
    let metadata: Value = serde_json::from_slice(&cargo.output().unwrap().stdout).unwrap();
    fn short_name(package: &Value) -> Option<&str> {
        package["name"].as_str()?.strip_prefix("offcc-")
    }
    let mut found = BTreeMap::new();
    for package in metadata["packages"].as_array().unwrap() {
        let Some(name) = short_name(package) else { continue };
        let all = package["dependencies"].as_array().unwrap().iter();
        let shipped = all.filter(|dependency| dependency["kind"].is_null());
        found.insert(name, BTreeSet::from_iter(shipped.filter_map(short_name)));
    }
    let listed = EDGES.map(|(name, uses)| (name, BTreeSet::from_iter(uses.split_whitespace())));
    assert_eq!(found, BTreeMap::from(listed));
}
