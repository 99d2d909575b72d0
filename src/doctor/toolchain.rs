//! The toolchain under test, and test builds with it.

use std::ffi::OsString;
use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, bail};
use offcc_exec::Runner;
use offcc_options::{ArchChange, Invocation, SdkFlags, expand_response_files};
use offcc_toolchain::{Clang, QueryOutput};

use super::findings::{Findings, Kind};
use crate::{environment, front_end};

pub(super) struct Toolchain {
    pub(super) clang: Clang,
    pub(super) origin: String,
    pub(super) release: u32,
    pub(super) host_triple: String,
    pub(super) sdk: SdkFlags,
    pub(super) archs: Vec<String>,
    /// The user's flags, without the architectures.
    flags: Vec<OsString>,
    pub(super) runner: Runner,
}

/// A small program and how to build it.
pub(super) struct TestBuild<'a> {
    /// What a success shows, such as "compiles for sm_80".
    pub(super) description: String,
    pub(super) file: &'a str,
    pub(super) source: &'a str,
    pub(super) flags: Vec<String>,
}

/// A known cause of a failed build.
pub(super) struct KnownError {
    /// Text in the compiler's messages that identifies it.
    pub(super) pattern: &'static str,
    pub(super) kind: Kind,
    pub(super) cause: String,
    pub(super) fix: String,
    /// Flags that work around it, if there are any.
    pub(super) flags: Vec<String>,
}

impl KnownError {
    pub(super) fn new(pattern: &'static str, cause: impl ToString, fix: impl ToString) -> Self {
        let (cause, fix) = (cause.to_string(), fix.to_string());
        Self { pattern, kind: Kind::Problem, cause, fix, flags: Vec::new() }
    }

    pub(super) fn or_pass(self, flags: &[&str]) -> Self {
        let fix = format!("{}, or pass {}", self.fix, flags.join(" "));
        Self { fix, flags: flags.iter().map(ToString::to_string).collect(), ..self }
    }

    /// Reports it as a missing part, which does not fail `offcc doctor`.
    pub(super) fn optional(self) -> Self {
        Self { kind: Kind::Missing, ..self }
    }
}

impl Toolchain {
    pub(super) fn new(args: &[OsString]) -> Result<Self> {
        let named = args.first().map(|first| front_end::launched(first)).transpose()?.flatten();
        let (clang, origin, args) = match named {
            Some(clang) => (clang, "from the command line".into(), &args[1..]),
            None => Clang::search(false).map(|(clang, why)| (clang, why.to_string(), args))?,
        };
        let clang = clang.see_through_wrapper().unwrap_or(clang);
        let invocation = Invocation::parse(&expand_response_files(args)?, true)?;
        if let Some(input) = invocation.inputs.iter().find(|input| input.is_file) {
            bail!("'{}' is neither a compiler nor a flag", input.name.display());
        }
        let runner = Runner::new(None)?;
        let query_output = QueryOutput::parse(&runner.capture(clang.query_command(&[]))?.stderr);
        let not_clang = || format!("'{}' is not Clang", clang.path().display());
        let release = query_output.release.with_context(not_clang)?.major_version;
        let archs = invocation.arch_changes.iter().filter_map(|(_, change)| match change {
            ArchChange::Add(arch) => Some(arch.clone()),
            _ => None,
        });
        let (sdk, flags) = (clang.sdk_flags(&invocation), invocation.flags_without_archs());
        let host_triple = query_output.host_triple;
        Ok(Self { clang, origin, release, host_triple, sdk, archs: archs.collect(), flags, runner })
    }

    /// The user's architectures that start with `start`, else `default`.
    pub(super) fn archs(&self, start: &str, default: &str) -> Vec<String> {
        let named: Vec<_> = self.archs.iter().filter(|it| it.starts_with(start)).cloned().collect();
        if named.is_empty() { vec![default.into()] } else { named }
    }

    /// Builds, and builds again with each known error's flags, so that the advice is known to work.
    /// Returns the messages of the build that succeeded.
    pub(super) fn run_test(
        &self,
        test: &TestBuild<'_>,
        mut known_errors: Vec<KnownError>,
        findings: &mut Findings,
    ) -> Result<Option<String>> {
        known_errors.extend(self.common_errors());
        let mut added = Vec::new();
        loop {
            let (succeeded, messages) = self.build(test, &added)?;
            if succeeded {
                let with = if added.is_empty() { "" } else { " with " };
                findings
                    .add(Kind::Ok, format_args!("{}{with}{}", test.description, added.join(" ")));
                return Ok(Some(messages));
            }
            let Some(index) = known_errors.iter().position(|it| messages.contains(it.pattern))
            else {
                let error = messages.lines().find(|line| line.contains("error"));
                let error = error.unwrap_or(messages.trim_end());
                findings.add(
                    Kind::Problem,
                    format_args!("the test that {} failed: {error}", test.description),
                );
                return Ok(None);
            };
            let known = known_errors.remove(index);
            findings.add(known.kind, known.cause);
            findings.add(Kind::Fix, known.fix);
            if known.flags.is_empty() {
                return Ok(None);
            }
            added.extend(known.flags);
        }
    }

    fn common_errors(&self) -> [KnownError; 3] {
        let lld = format!("install lld {0} (Debian: lld-{0})", self.release);
        let library = "install libstdc++'s headers (Debian: g++)";
        [
            KnownError::new("cannot find the program 'lld'", "AMD's device code needs lld", lld),
            KnownError::new("Could not find standard C++ header", "no C++ library", library),
            KnownError::new("'cmath' file not found", "no C++ library", library),
        ]
    }

    fn build(&self, test: &TestBuild<'_>, added: &[String]) -> Result<(bool, String)> {
        let source = self.runner.temp_dir().join(test.file);
        fs::write(&source, test.source)
            .with_context(|| format!("cannot write '{}'", source.display()))?;
        let mut command = Command::new(environment::own_path()?);
        command.arg0("offc++");
        command.env("OFFCC_CLANG", self.clang.path()).env("OFFCC_CACHE", "off");
        command.args(["-O2", "-Qunused-arguments"]).args(&test.flags).args(&self.flags).args(added);
        command.arg("-fno-color-diagnostics").arg(&source);
        command.arg("-o").arg(source.with_extension("out"));
        let output = self.runner.capture(command)?;
        Ok((output.status.success(), String::from_utf8_lossy(&output.stderr).into_owned()))
    }
}

impl<'a> TestBuild<'a> {
    /// A compile for each of `archs`.
    pub(super) fn compile(file: &'a str, source: &'a str, archs: &[String]) -> Self {
        let flags = archs.iter().map(|arch| format!("--offload-arch={arch}"));
        let description = format!("compiles for {}", archs.join(", "));
        Self { description, file, source, flags: flags.chain(["-c".into()]).collect() }
    }
}
