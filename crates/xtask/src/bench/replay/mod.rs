//! `cargo xtask bench replay`: any project's offloading commands, run by its Clang and by offcc.

mod database;
mod edits;

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection};

use super::machine;
use super::report::Report;
use super::timing::Timing;
use crate::harness::{self, Harness};
use crate::process::Run;
use crate::workspace;
use database::Entry;

/// Name prefixes of the sections that hold device code.
const DEVICE_SECTIONS: [&str; 5] =
    [".nv_fatbin", "__nv_relfatbin", ".hip_fatbin", ".llvm.offloading", "__CLANG_OFFLOAD_BUNDLE__"];

pub(crate) fn run(
    offcc: Option<PathBuf>,
    database: &Path,
    files: Option<usize>,
    jobs: usize,
    root_to_edit: Option<&Path>,
) -> Result<()> {
    let entries = database::read(database).with_context(|| database.display().to_string())?;
    let total = entries.len();
    let mut entries = evenly_spaced(entries, files.unwrap_or(total));
    let harness = Harness::new(&workspace::offcc(offcc)?);
    let copy = harness.path("project");
    if let Some(root) = root_to_edit {
        edits::copy_project(root, &copy, &mut entries)?;
    }
    let replay = Replay { harness: &harness, entries: &entries, jobs };
    let version = replay.command(&entries[0], &entries[0].compiler).arg("--version").read()?;
    println!("{}\n{}\n", machine::hardware(&harness)?, version.lines().next().unwrap_or_default());

    if root_to_edit.is_some() {
        let mut report = Report::default();
        for entry in &entries {
            replay.edit_loop(entry, &copy, &mut report)?;
            report.flush();
        }
        println!("Every object is identical to Clang's.\n{}", report.summary());
        return Ok(());
    }

    // Every build writes to the same paths, as a project's would. Clang's outputs are moved aside.
    let (outputs, clangs, cache) = (harness.folder()?, harness.folder()?, harness.folder()?);
    let clang = replay.build("Clang", None, &outputs)?;
    fs::rename(&outputs, &clangs)?;
    let mut report = Report::default();
    let (mut different, mut with_code) = (Vec::new(), 0);
    for index in 0..entries.len() {
        with_code += usize::from(!device_code(&object(&clangs, index))?.is_empty());
    }
    ensure!(with_code > 0, "Clang's objects hold no device code to compare");
    for case in ["Empty cache", "Nothing changed"] {
        let offcc = replay.build("offcc", Some(&cache), &outputs)?;
        report.times(case, &[offcc, clang.clone()]);
        for (index, entry) in entries.iter().enumerate() {
            let code = |folder| device_code(&object(folder, index)).context(entry.file.clone());
            if code(&outputs)? != code(&clangs)? {
                different.push(format!("{} ({})", entry.file, case.to_lowercase()));
            }
        }
    }
    println!("{} of {total} offloading commands, {jobs} at a time:\n", entries.len());
    report.flush();
    ensure!(different.is_empty(), "device code differs from Clang's:\n{}", different.join("\n"));
    println!("Objects with device code: {with_code}. All of it is identical to Clang's.");
    Ok(())
}

struct Replay<'a> {
    harness: &'a Harness,
    entries: &'a [Entry],
    jobs: usize,
}

impl Replay<'_> {
    /// Compiles every entry into `outputs`; through offcc, if there is a `cache`.
    fn build(&self, name: &str, cache: Option<&Path>, outputs: &Path) -> Result<Timing> {
        eprintln!("==> Compiling {} files with {name}", self.entries.len());
        harness::clear(outputs)?;
        let next = AtomicUsize::new(0);
        let work = || -> Result<()> {
            loop {
                let index = next.fetch_add(1, Ordering::Relaxed);
                let Some(entry) = self.entries.get(index) else { return Ok(()) };
                if let Err(error) = self.compile(entry, cache, &object(outputs, index)) {
                    next.store(self.entries.len(), Ordering::Relaxed);
                    return Err(error);
                }
            }
        };
        let mut timing = Timing::named(name);
        timing.record(|| {
            thread::scope(|scope| {
                let count = self.jobs.min(self.entries.len());
                let threads: Vec<_> = (0..count).map(|_| scope.spawn(work)).collect();
                threads.into_iter().try_for_each(|thread| thread.join().expect("no panic"))
            })
        })?;
        Ok(timing)
    }

    fn compile(&self, entry: &Entry, cache: Option<&Path>, object: &Path) -> Result<()> {
        let mut command = self.command(entry, &entry.compiler);
        if let Some(cache) = cache {
            command = self.command(entry, self.harness.offcc_binary());
            harness::use_cache(&mut command, cache).arg(&entry.compiler);
        }
        command.arg("-o").arg(object).args(&entry.arguments);
        command.read().map(drop).context(entry.file.clone())
    }

    /// The project may need the user's environment. offcc gets its defaults and its own job slots.
    fn command(&self, entry: &Entry, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in env::vars_os() {
            if name == "MAKEFLAGS" || name.to_string_lossy().starts_with("OFFCC_") {
                command.env_remove(name);
            }
        }
        command.env("XDG_RUNTIME_DIR", self.harness.path("")).current_dir(&entry.directory);
        command
    }
}

fn object(folder: &Path, index: usize) -> PathBuf {
    folder.join(format!("{index}.o"))
}

fn evenly_spaced<T>(items: Vec<T>, count: usize) -> Vec<T> {
    let (total, count) = (items.len(), count.min(items.len()));
    let chosen = items.into_iter().enumerate().filter(|(index, _)| index * count % total < count);
    chosen.map(|(_, item)| item).collect()
}

/// Each section of device code, whole, with its name. A file may have none if it has no kernel.
fn device_code(file: &Path) -> Result<Vec<(String, Vec<u8>)>> {
    let bytes = fs::read(file)?;
    let elf = object::File::parse(&*bytes).context("only ELF objects can be compared")?;
    let mut code = Vec::new();
    for section in elf.sections() {
        let name = section.name()?;
        if DEVICE_SECTIONS.iter().any(|start| name.starts_with(start)) {
            code.push((name.into(), section.data()?.into()));
        }
    }
    code.sort();
    Ok(code)
}

#[test]
fn a_sample_spans_the_whole_list() {
    assert_eq!(evenly_spaced((0..10).collect(), 4), [0, 3, 5, 8]);
    assert_eq!(evenly_spaced(vec![0, 1], 5), [0, 1]);
}
