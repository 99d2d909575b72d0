//! Builds with Clang or with offcc, and compares the two.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

use object::{Object, ObjectSection};
use offcc_testkit::{Finished, Sandbox};

use crate::command::{Compile, words};

pub(crate) const OFFCC: &str = env!("CARGO_BIN_EXE_offcc");

pub(crate) struct Build {
    pub status: Option<i32>,
    diagnostics: String,
    passes_per_message: usize,
    pub output: Option<Vec<u8>>,
    dependencies: BTreeSet<String>,
}

impl Build {
    /// Clang's passes overwrite each other's depfile, so each prints its own instead.
    pub(crate) fn by_clang(sandbox: &Sandbox, compile: &Compile) -> Self {
        let mut command = sandbox.command(compile.llvm.tool("clang++"));
        if let Some(flag) = compile.dependencies {
            let system = if flag == "-MD" { " -sys-header-deps" } else { "" };
            for word in words(&format!("-dependency-file - -MT out{system}")) {
                command.args(["-Xclang", &word]);
            }
        }
        Self::run(sandbox, compile, command, Finished::stdout)
    }

    pub(crate) fn by_offcc(sandbox: &Sandbox, compile: &Compile) -> Self {
        let mut command = sandbox.command(OFFCC);
        command.arg(compile.llvm.tool("clang++"));
        command.args(compile.dependencies.iter().flat_map(|flag| [flag, "-MF", "out.d"]));
        let build = Self::run(sandbox, compile, command, |finished| {
            assert_eq!(finished.stdout(), "");
            String::from_utf8(take(sandbox, "out.d").unwrap_or_default()).unwrap()
        });
        Self { passes_per_message: compile.passes(), ..build }
    }

    fn run(
        sandbox: &Sandbox,
        compile: &Compile,
        mut command: Command,
        depfile: impl Fn(&Finished) -> String,
    ) -> Self {
        command.args(compile.args()).env("SOURCE_DATE_EPOCH", compile.date.to_string());
        let finished = if command.get_program() == OFFCC {
            Finished::unless_handed_over(&mut command).expect("offcc plans the command")
        } else {
            Finished::of(&mut command)
        };
        let depfile = depfile(&finished);
        let names = depfile.split_whitespace().filter(|word| *word != "\\");
        Self {
            status: finished.output.status.code(),
            diagnostics: finished.stderr(),
            passes_per_message: 1,
            output: take(sandbox, "out"),
            dependencies: names.map(String::from).collect(),
        }
    }

    /// How this differs from Clang's build, if it does.
    pub(crate) fn difference(&self, clang: &Self) -> Option<String> {
        let succeeded = clang.status == Some(0);
        // Passes run side by side, so another pass than Clang's may be the first to fail.
        let same_diagnostics = if succeeded {
            self.messages() == clang.messages()
        } else {
            // Clang's host pass starts only after a HIP device link, which may fail too.
            let is_link_error = |line: &&str| line.starts_with("lld: error");
            let stopped_early = clang.errors().first().is_some_and(is_link_error)
                && self.diagnostics.contains("error: the compile for the host");
            stopped_early || self.errors() == clang.errors()
        };
        if self.status != clang.status || !same_diagnostics {
            let show = |build: &Self| format!("exit {:?}\n{}", build.status, build.diagnostics);
            Some(format!("offcc: {}\nClang: {}", show(self), show(clang)))
        } else if succeeded && self.dependencies != clang.dependencies {
            let extra = Vec::from_iter(self.dependencies.difference(&clang.dependencies));
            let missing = Vec::from_iter(clang.dependencies.difference(&self.dependencies));
            Some(format!("the depfile adds {extra:?} and lacks {missing:?}"))
        } else {
            let (ours, theirs) = (self.parts(), clang.parts());
            let differing =
                (0..ours.len().max(theirs.len())).find(|&n| ours.get(n) != theirs.get(n));
            differing.map(|n| format!("{} differs", ours.get(n).unwrap_or_else(|| &theirs[n]).0))
        }
    }

    /// Each diagnostic with its notes, and how often Clang's passes print it. One of offcc's stands
    /// for the passes that it names, or else for all.
    fn messages(&self) -> BTreeMap<String, usize> {
        let mut messages = Vec::<(String, usize)>::new();
        // Whether Clang repeats an include stack depends on the message before.
        for line in self.diagnostics.lines().filter(|line| !line.starts_with("In file included")) {
            let is_from_a_tool = ["clang", "ptxas", "lld"].iter().any(|it| line.starts_with(it));
            let names = line.strip_prefix("offcc: note: only when compiling for ");
            match (messages.last_mut(), names) {
                _ if line.contains(" generated") && line.starts_with(char::is_numeric) => {}
                (Some((_, times)), Some(names)) => {
                    *times = names.replace(" and ", ", ").split(", ").count();
                }
                _ if is_from_a_tool => messages.push((line.into(), 1)),
                (Some((text, _)), _) if !line.contains("warning: ") => text.extend(["\n", line]),
                _ => messages.push((line.into(), self.passes_per_message)),
            }
        }
        let mut counts = BTreeMap::new();
        messages.into_iter().for_each(|(text, times)| *counts.entry(text).or_default() += times);
        counts
    }

    fn errors(&self) -> BTreeSet<&str> {
        let errors = self.diagnostics.lines().filter(|line| line.contains(" error: "));
        errors.filter(|line| !line.contains(" failed with exit code ")).collect()
    }

    /// A host object's sections, which hold its code, symbols, relocations and device code.
    /// Any other output is one part.
    fn parts(&self) -> Vec<(&str, &[u8])> {
        let Some(bytes) = self.output.as_deref() else { return Vec::new() };
        match object::File::parse(bytes) {
            Ok(file) if file.architecture() == object::Architecture::X86_64 => {
                file.sections().map(|part| (part.name().unwrap(), part.data().unwrap())).collect()
            }
            _ => vec![("the output", bytes)],
        }
    }
}

fn take(sandbox: &Sandbox, name: &str) -> Option<Vec<u8>> {
    let bytes = fs::read(sandbox.path(name)).ok()?;
    fs::remove_file(sandbox.path(name)).unwrap();
    Some(bytes)
}
