//! `cargo xtask bench replay --edits ROOT`: a developer's loop of edits, on a copy of the project.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::Replay;
use super::database::Entry;
use crate::bench::report::{Report, Target};
use crate::bench::timing::Timing;
use crate::process::Run;

#[derive(Clone, Copy, PartialEq)]
enum Edit {
    None,
    Kernel,
    Host,
    Comment,
    SyntaxError,
    Header,
}

/// Each with whether it counts as a later edit, which should be several times as fast as Clang.
const STEPS: [(&str, Edit, bool); 8] = [
    ("empty cache", Edit::None, false),
    ("first edit, of a kernel", Edit::Kernel, false),
    ("kernel", Edit::Kernel, true),
    ("host code", Edit::Host, true),
    ("comment", Edit::Comment, true),
    ("kernel again", Edit::Kernel, true),
    ("syntax error", Edit::SyntaxError, false),
    ("shared header", Edit::Header, false),
];

/// Copies `root` to `copy`, and makes the `entries` compile that copy.
pub(super) fn copy_project(root: &Path, copy: &Path, entries: &mut [Entry]) -> Result<()> {
    let root = root.canonicalize().with_context(|| root.display().to_string())?;
    Command::new("cp").args(["-a", "-T"]).arg(&root).arg(copy).run()?;
    let [old, new] = [&root, copy].map(|path| format!("{}/", path.display()));
    for entry in entries {
        // The slash makes a word that ends with the root match too.
        let moved = |word: &str| {
            let moved = format!("{word}/").replace(&old, &new);
            moved[..moved.len() - 1].to_owned()
        };
        entry.arguments = entry.arguments.iter().map(|word| moved(word)).collect();
        entry.directory = moved(&entry.directory.to_string_lossy()).into();
        entry.file = moved(&entry.file);
        let source = entry.directory.join(&entry.file).canonicalize()?;
        ensure!(source.starts_with(copy), "'{}' is not below the folder to copy", entry.file);
    }
    Ok(())
}

impl Replay<'_> {
    /// Takes one file through all the steps, with a cache of its own. `copy` holds its project.
    pub(super) fn edit_loop(&self, entry: &Entry, copy: &Path, report: &mut Report) -> Result<()> {
        let source = entry.directory.join(&entry.file);
        let name = source.file_name().unwrap_or_default().display().to_string();
        eprintln!("==> Editing {name}");
        let (cache, object) = (self.harness.folder()?, self.harness.folder()?.join("a.o"));
        let is_openmp = !entry.arguments.iter().any(|word| word.starts_with("-cuid="));
        let mut five_edits = [0.0; 2];
        for (number, (step, edit, is_later)) in STEPS.into_iter().enumerate() {
            let path = if edit == Edit::Header {
                self.shared_header(entry, copy)?
            } else {
                source.clone()
            };
            let before = fs::read(&path)?;
            File::options()
                .append(true)
                .open(&path)?
                .write_all(text_of(edit, number, is_openmp).as_bytes())?;

            let (mut timings, mut objects) =
                ([Timing::named("offcc"), Timing::named("Clang")], Vec::new());
            for (timing, cache) in timings.iter_mut().zip([Some(&*cache), None]) {
                let _ = fs::remove_file(&object);
                timing.record(|| match (self.compile(entry, cache, &object), edit) {
                    (Ok(()), Edit::SyntaxError) => anyhow::bail!("a syntax error compiled"),
                    (Err(_), Edit::SyntaxError) => Ok(()),
                    (result, _) => result,
                })?;
                objects.push(fs::read(&object).ok());
            }
            ensure!(objects[0] == objects[1], "{name}, {step}: the object differs from Clang's");
            if matches!(edit, Edit::SyntaxError | Edit::Header) {
                fs::write(&path, before)?;
            } else if edit != Edit::None {
                (0..2).for_each(|tool| five_edits[tool] += timings[tool].cpu.median());
            }
            let factor = match (is_later, is_openmp) {
                (false, _) => 0.95,
                (true, true) => 3.0,
                (true, false) => 5.0,
            };
            report.speed(&format!("{name}: {step}"), &timings, factor);
        }
        let what = format!("{name}: CPU of five edits over Clang's");
        report.check_target(&what, five_edits[0] / five_edits[1], Target::AtMost(1.0), "x");
        Ok(())
    }

    /// The first of the project's own headers that the source reads.
    fn shared_header(&self, entry: &Entry, copy: &Path) -> Result<PathBuf> {
        let mut command = self.command(entry, &entry.compiler);
        let arguments =
            entry.arguments.iter().filter(|word| !["-MD", "-MMD"].contains(&word.as_str()));
        let rule = command.args(arguments).args(["--offload-host-only", "-MM", "-w"]).read()?;
        let files =
            rule.split_whitespace().filter_map(|it| entry.directory.join(it).canonicalize().ok());
        files
            .filter(|file| file.starts_with(copy))
            .nth(1)
            .context("it reads none of the project's headers")
    }
}

/// What an edit appends. It raises no warning under the usual flags.
fn text_of(edit: Edit, number: usize, is_openmp: bool) -> String {
    let function = |qualifier: &str, body: &str| {
        let heading = format!("{qualifier}void offcc_edit_{number}(float *p)");
        format!("\n{heading};\n{heading} {{\n{body}\np[0] *= {number};\n}}\n")
    };
    match edit {
        Edit::None => String::new(),
        Edit::Kernel if is_openmp => function("", "#pragma omp target map(p[0:1])"),
        Edit::Kernel => function("__global__ ", ""),
        Edit::Host => function("", ""),
        Edit::Comment | Edit::Header => format!("\n/* Edit {number}. */\n"),
        Edit::SyntaxError => "\nint offcc_edit = ;\n".into(),
    }
}
