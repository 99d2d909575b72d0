//! Times the same hit in caches of 1,000 and of 100,000 entries.
//!
//! Compiling that many files would take hours. So the caches are filled with copies of real
//! entries: files named by a digest, each copied under another name of the same shape.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::BenchOptions;
use super::corpus::{self, Build};
use super::report::{Report, Target};
use super::timing::time_interleaved;
use super::tool::{Kind, Tool};
use crate::harness::{Harness, use_cache};
use crate::language::Language;
use crate::process::Run;

const SIZES: [(usize, &str); 2] = [(100_000, "100,000 entries"), (1000, "1,000 entries")];

/// A hit never opens the copies, so they are cut to one disk block.
const LONGEST_COPY: usize = 4096;

/// A shorter run of hexadecimal digits may be an ordinary word.
const SHORTEST_DIGEST: usize = 16;

pub(super) fn run(harness: &Harness, options: &BenchOptions, report: &mut Report) -> Result<()> {
    let build = Build { language: Language::Cuda, debug: false, archs: Language::Cuda.archs(3) };
    let source = corpus::light_files(harness, build.language, 1)?.remove(0);
    let (mut tools, mut commands) = (Vec::new(), Vec::new());
    for (entries, name) in SIZES {
        eprintln!("==> Filling a cache with {name}");
        let offcc = Tool::new(harness, Kind::Offcc)?;
        offcc.compiler(build, &source)?.read()?;
        fill(&offcc.cache, entries)?;
        commands.push(offcc.timed_command(name, build, &source)?);
        tools.push(offcc);
    }
    // Otherwise the kernel would write the copies out while the hits are timed.
    rustix::fs::syncfs(fs::File::open(harness.path(""))?)?;
    let case = "Light CUDA, -O2: nothing changed";
    time_interleaved(case, &mut commands, options.runs)?;

    let clang = Tool::new(harness, Kind::Clang)?;
    clang.compiler(build, &source)?.read()?;
    for (offcc, (size, name)) in tools.iter().zip(SIZES) {
        offcc.check(&clang, build, &source)?;
        let before = jobs_run(harness, &offcc.cache)?;
        offcc.compiler(build, &source)?.read()?;
        ensure!(
            jobs_run(harness, &offcc.cache)? == before,
            "with {name}, the compile was not a hit"
        );
        ensure!(entries(&offcc.cache)?.len() >= size, "the cache did not keep its {name}");
    }
    report.times(case, &commands);
    let ratio = commands[0].timing.wall.median() / commands[1].timing.wall.median();
    report.check_target(
        "Hit time with 100,000 entries over 1,000",
        ratio,
        Target::AtMost(1.1),
        "x",
    );
    Ok(())
}

/// How many jobs were not hits, by the cache's statistics.
fn jobs_run(harness: &Harness, cache: &Path) -> Result<u64> {
    let json = use_cache(harness.offcc("cache").args(["stats", "--json"]), cache).read()?;
    let total = &serde_json::from_str::<serde_json::Value>(&json)?["total"];
    let count = |name: &str| total[name].as_u64().with_context(|| format!("no count of {name}"));
    Ok(count("misses")? + count("uncached")?)
}

fn fill(cache: &Path, size: usize) -> Result<()> {
    let mut originals = Vec::new();
    for entry in entries(cache)? {
        let mut contents = fs::read(cache.join(&entry))?;
        contents.truncate(LONGEST_COPY);
        originals.push((entry, contents));
    }
    ensure!(!originals.is_empty(), "offcc stored nothing in its cache");
    let mut random = fastrand::Rng::with_seed(1);
    for (entry, contents) in originals.iter().cycle().take(size.saturating_sub(originals.len())) {
        let copy = cache.join(renamed(entry, &mut random));
        fs::create_dir_all(copy.parent().context("an entry has a folder")?)?;
        fs::write(copy, contents)?;
    }
    Ok(())
}

/// The files under `cache` that have a digest in their path, relative to it.
fn entries(cache: &Path) -> Result<Vec<PathBuf>> {
    let (mut entries, mut folders) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(cache.join(&folder))? {
            let entry = entry?;
            let path = folder.join(entry.file_name());
            if entry.file_type()?.is_dir() {
                folders.push(path);
            } else if words(&path.to_string_lossy())
                .any(|w| is_hex(w) && w.len() >= SHORTEST_DIGEST)
            {
                entries.push(path);
            }
        }
    }
    Ok(entries)
}

/// `entry` with random digits in place of each digest and each two-digit subfolder.
fn renamed(entry: &Path, random: &mut fastrand::Rng) -> String {
    let mut name = String::new();
    for word in words(&entry.to_string_lossy()) {
        if is_hex(word) && (word.len() == 2 || word.len() >= SHORTEST_DIGEST) {
            name.extend(word.chars().map(|_| random.digit(16)));
        } else {
            name += word;
        }
    }
    name
}

/// Splits `path` into runs of letters and digits, and what lies between them.
fn words(path: &str) -> impl Iterator<Item = &str> {
    path.split_inclusive(|c: char| !c.is_alphanumeric()).flat_map(|piece| {
        let (word, rest) =
            piece.split_at(piece.trim_end_matches(|c: char| !c.is_alphanumeric()).len());
        [word, rest]
    })
}

fn is_hex(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[test]
fn filling_spreads_copies_of_the_entries_and_leaves_other_files_alone() {
    let cache = tempfile::tempdir().unwrap();
    let entry = cache.path().join("v1/ab/0123456789abcdef01.job");
    fs::create_dir_all(entry.parent().unwrap()).unwrap();
    fs::write(&entry, "real").unwrap();
    fs::write(cache.path().join("v1/statistics"), "").unwrap();

    fill(cache.path(), 50).unwrap();
    let found = entries(cache.path()).unwrap();
    assert_eq!(found.len(), 50);
    assert!(found.iter().all(|path| path.starts_with("v1") && path.extension().unwrap() == "job"));
    assert!(fs::read_dir(cache.path().join("v1")).unwrap().count() > 30);
    assert_eq!(fs::read(entry).unwrap(), b"real");
}
