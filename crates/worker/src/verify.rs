//! `OFFCC_VERIFY`: compares a result with that of the plain job.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;
use offcc_job::Role;

use crate::ResolvedJob;

/// How often a plain job that gave other outputs runs again, to see whether it agrees with itself.
const REPEATS: usize = 8;

/// Runs the plain job over the outputs that `origin` gave, and fails if it ends otherwise, prints
/// something else or writes other outputs.
pub(crate) fn against_plain_job(
    resolved: &ResolvedJob,
    fast: Output,
    origin: &str,
) -> Result<Output> {
    // A driver's answer has random names in it, so its front end compares the plans that it leads to.
    if resolved.subject.role == Role::Query || was_killed(&fast) {
        return Ok(fast);
    }
    let ResolvedJob { subject, program, args, .. } = resolved;
    let outputs = resolved.outputs.iter().map(PathBuf::as_path).collect();
    let depfile = resolved.cache_policy().depfile_arg.map(|position| Path::new(&args[position]));
    let job = PlainJob { program, args, outputs, depfile, stdin: None, resolved: Some(resolved) };
    let fast_files = job.written();
    let plain = job.run()?;
    let plain_files = job.written();
    let printed = plain.stderr.trim_ascii_end().as_bstr();
    let other_file = (0..fast_files.len()).find(|&at| fast_files[at] != plain_files[at]);
    let difference = if was_killed(&plain) {
        return Ok(plain);
    } else if plain.status != fast.status && plain.status.success() {
        format!("the plain job succeeds where it has {}", fast.status)
    } else if plain.status != fast.status {
        format!("the plain job fails with {}:\n{printed}", plain.status)
    } else if let Some(at) = other_file.filter(|_| plain.status.success()) {
        if let Some(mut again) = job.differing_run(&plain_files)? {
            again.stderr.extend(not_verified(&subject.to_string()).bytes());
            return Ok(again);
        }
        let is_list = job.is_depfile(job.outputs[at]);
        format!("the plain job writes other {}", if is_list { "dependencies" } else { "code" })
    } else if plain.status.code().is_some()
        // A crash prints addresses, which vary.
        && (&plain.stdout, &plain.stderr) != (&fast.stdout, &fast.stderr)
    {
        let prints_otherwise = |again: &Output| again.status == plain.status && *again != plain;
        if let Some(mut again) = job.repeat_until(prints_otherwise)? {
            again.stderr.extend(not_verified(&format!("what {subject} prints")).bytes());
            return Ok(again);
        }
        format!("the plain job prints something else:\n{printed}")
    } else {
        return Ok(plain);
    };
    bail!("OFFCC_VERIFY: {origin} gave a result for {subject}, but {difference}")
}

/// `offcc verify-outputs [--file|--depfile NAME OURS PLAIN]... -- PROGRAM ARGS`: runs a job of the plain plan, and
/// fails if a file PLAIN that it writes is not the same as OURS. NAME is what the user calls it.
/// What the job prints is dropped unless it fails, because the user has seen that once.
pub fn verify_outputs(args: &[OsString]) -> Result<Output> {
    let (mut files, mut depfile, mut rest) = (Vec::new(), None, args);
    let (program, args) = loop {
        match rest {
            [end, program, args @ ..] if end == "--" => break (Path::new(program), args),
            [kind, name, ours, plain, later @ ..] => {
                if kind == "--depfile" {
                    depfile = Some(Path::new(plain));
                }
                files.push([name, ours, plain].map(Path::new));
                rest = later;
            }
            _ => bail!("this subcommand is for offcc's own use"),
        }
    };
    let stdin = io::stdin().as_fd().try_clone_to_owned().ok().map(File::from);
    let outputs = files.iter().map(|&[_, _, plain]| plain).collect();
    let job = PlainJob { program, args, outputs, depfile, stdin, resolved: None };
    let plain = job.run()?;
    if !plain.status.success() {
        return Ok(plain);
    }
    let written = job.written();
    let differing = files
        .iter()
        .zip(&written)
        .find(|([_, ours, plain], theirs)| contents(ours, job.is_depfile(plain)) != **theirs);
    let mut silent = Output { stdout: Vec::new(), stderr: Vec::new(), ..plain };
    if let Some(([name, ..], _)) = differing {
        let name = format!("'{}'", name.display());
        if job.differing_run(&written)?.is_none() {
            bail!("OFFCC_VERIFY: {name} differs from the file that the plain plan writes");
        }
        silent.stderr = not_verified(&name).into();
    }
    Ok(silent)
}

fn not_verified(what: &str) -> String {
    let reason = "the plain job's output varies from run to run";
    format!("offcc: note: OFFCC_VERIFY: {what} is not verified: {reason}\n")
}

/// As when memory runs out. That is no result, and whoever runs the job may try again.
fn was_killed(output: &Output) -> bool {
    output.status.signal() == Some(libc::SIGKILL)
}

/// A command exactly as the compiler's own driver would run it.
struct PlainJob<'a> {
    program: &'a Path,
    args: &'a [OsString],
    outputs: Vec<&'a Path>,
    depfile: Option<&'a Path>,
    stdin: Option<File>,
    /// `None` if this process has the job's variables already.
    resolved: Option<&'a ResolvedJob>,
}

/// The contents of each output that exists.
type Written = Vec<Option<Vec<u8>>>;

impl PlainJob<'_> {
    fn run(&self) -> Result<Output> {
        self.outputs.iter().for_each(|path| drop(fs::remove_file(path)));
        match self.run_with(self.args) {
            Err(error) if error.kind() == ErrorKind::ArgumentListTooLong => {
                self.run_with_response_file()
            }
            other => other,
        }
        .with_context(|| format!("unable to execute '{}'", self.program.display()))
    }

    fn run_with(&self, args: &[OsString]) -> io::Result<Output> {
        let mut command = Command::new(self.program);
        if let Some(mut stdin) = self.stdin.as_ref() {
            // The runner gives a file here, which an earlier run has read to its end.
            let _ = stdin.rewind();
            command.stdin(stdin.try_clone()?);
        }
        let Some(job) = self.resolved else { return command.args(args).output() };
        let output = command.args(args).envs(job.variables.iter().cloned()).output()?;
        if output.status.success() {
            job.remove_folder_from_output()?;
        }
        Ok(output)
    }

    fn run_with_response_file(&self) -> io::Result<Output> {
        let mut files = Vec::new();
        let args = offcc_job::move_to_response_files(self.args, |text| {
            let mut file = tempfile::NamedTempFile::new()?;
            file.write_all(text)?;
            let path = file.path().to_owned();
            files.push(file);
            Ok(path)
        })?;
        self.run_with(&args)
    }

    /// A further run that writes something else than the `first`, if there is one.
    fn differing_run(&self, first: &Written) -> Result<Option<Output>> {
        self.repeat_until(|again| again.status.success() && self.written() != *first)
    }

    /// The first of a few further runs that `differs`.
    fn repeat_until(&self, differs: impl Fn(&Output) -> bool) -> Result<Option<Output>> {
        // `__TIME__` changes only once a second.
        thread::sleep(Duration::from_secs(1));
        for _ in 0..REPEATS {
            let again = self.run()?;
            if differs(&again) {
                return Ok(Some(again));
            }
        }
        Ok(None)
    }

    fn written(&self) -> Written {
        self.outputs.iter().map(|path| contents(path, self.is_depfile(path))).collect()
    }

    fn is_depfile(&self, path: &Path) -> bool {
        self.depfile == Some(path)
    }
}

/// The order of a depfile's words does not count.
fn contents(path: &Path, is_depfile: bool) -> Option<Vec<u8>> {
    let bytes = fs::read(path).ok()?;
    Some(if is_depfile { offcc_depfile::merge([&bytes[..]], true) } else { bytes })
}

#[cfg(test)]
mod tests {
    use std::process::ExitStatus;

    use offcc_job::{CachePolicy, Policy, Strategy, Subject};

    use super::*;

    #[test]
    fn a_failure_is_compared_with_the_plain_jobs() {
        let verify = |script: &str| {
            let job = ResolvedJob {
                subject: Subject::new(Role::Ptxas, "the job"),
                policy: Policy { cache: Some(CachePolicy::default()), ..Policy::default() },
                strategy: Strategy::Tool,
                private: PathBuf::new(),
                variables: Vec::new(),
                inputs: Vec::new(),
                outputs: Vec::new(),
                program: "sh".into(),
                args: vec!["-c".into(), script.into()],
            };
            let status = ExitStatus::from_raw(1 << 8);
            let fast = Output { status, stdout: Vec::new(), stderr: "error\n".into() };
            let result = against_plain_job(&job, fast, "a shortcut");
            result.map(|plain| plain.status.code()).map_err(|error| error.to_string())
        };
        assert_eq!(verify("echo error >&2; exit 1"), Ok(Some(1)));
        assert_eq!(verify("echo process $$ >&2; exit 1"), Ok(Some(1)));
        for (script, difference) in [
            ("echo error >&2", "the plain job succeeds"),
            ("echo error >&2; exit 2", "fails with exit status: 2"),
            ("echo other >&2; exit 1", "prints something else"),
        ] {
            assert!(verify(script).is_err_and(|error| error.contains(difference)), "{script}");
        }
    }
}
