//! Reuses the host's object after an edit of device code.
//!
//! `cudafe++` leaves the bodies of kernels in the host's source, inside `#if 0`. So the object is also
//! stored under that source as preprocessed, and where it can do no harm, without line numbers.

use std::ffi::OsString;
use std::path::Path;
use std::time::Instant;
use std::{fs, io};

use bstr::ByteSlice;
use offcc_cache::{Digest, Task};
use offcc_worker::{Context, Done, Next, ResolvedJob, Strategy};

use crate::line_marker::LineMarker;

/// These give the line of their caller.
const USE_LINES: [&str; 2] = ["__builtin_LINE", "__builtin_source_location"];

pub(super) struct HostCompile {
    /// Clang puts line numbers into the names of lambdas, which `__PRETTY_FUNCTION__` shows.
    pub(super) is_clang: bool,
}

impl Strategy for HostCompile {
    fn attempt(&mut self, context: &mut Context) -> io::Result<Next> {
        let (job, task, cache) = (context.job, context.task, &mut *context.cache);
        let ([flags @ .., source, _, _], None) = (&job.args[..], &job.cache_policy().uncacheable)
        else {
            return Ok(Next::RunPlainly);
        };
        let (started, file) = (Instant::now(), tempfile::NamedTempFile::new_in(&job.private)?);
        let mut command = job.tuned_program();
        command.args(flags).arg("-E").arg(source).arg("-o").arg(file.path());
        let preprocessing = cache.observe(task, command)?;
        if !preprocessing.output.status.success() || !preprocessing.output.stderr.is_empty() {
            return Ok(Next::RunPlainly);
        }
        let folder = Path::new(source).parent().unwrap_or(&job.private).as_os_str();
        let text = fs::read(file)?.replace(folder.as_encoded_bytes(), "");
        let compile = compile_task(job, task, code_digest(&text, self.is_clang));

        if let Ok(entry) = cache.find(&compile)
            && let Some(output) = cache.replay(&compile, &entry)
        {
            cache.count_hit(compile.kind, entry.time().saturating_sub(started.elapsed()));
            context.shortcuts = Some("the host's code is unchanged".into());
            let (mut observations, time) = (preprocessing.observations, entry.time());
            observations.add(&entry.observations());
            let done = Done { output, observations, time, took_shortcut: true, is_portable: false };
            return Ok(Next::Finish(done));
        }
        let mut command = job.tuned_program();
        command.args(&job.args);
        let run = cache.observe(task, command)?;
        if run.output.status.success() {
            let mut observations = preprocessing.observations;
            observations.add(&run.observations);
            if !run.output.stderr.is_empty() || !run.output.stdout.is_empty() {
                let reason = "the host compiler printed diagnostics, whose places an edit may move";
                observations.uncacheable = Some(reason.into());
            }
            let is_local = job.may_depend_on_checkout(cache, &observations);
            cache.store_result(&compile, &run.output, &observations, run.time, is_local);
        }
        Ok(Next::Finish(run.into()))
    }
}

/// The job with `code` in the place of its inputs. Their names are in its key already.
fn compile_task(job: &ResolvedJob, whole: &Task, code: Digest) -> Task {
    let is_input = |word: &&OsString| job.inputs.iter().any(|input| input == *word);
    let mut words = Vec::from_iter(whole.words.iter().filter(|word| !is_input(word)).cloned());
    words.push(code.to_string().into());
    Task { words, outputs: whole.outputs.clone(), ..whole.part("host back end") }
}

/// A digest of all in the `preprocessed` text that can reach an object without debug information.
fn code_digest(preprocessed: &[u8], uses_lines: bool) -> Digest {
    if uses_lines
        || USE_LINES.iter().any(|name| preprocessed.contains_str(name))
        || may_have_raw_string(preprocessed)
    {
        return Digest::of(preprocessed);
    }
    let mut code = Vec::with_capacity(preprocessed.len());
    // The file decides `__builtin_FILE`, and whether warnings are shown.
    let (mut place, mut written_place) = (None, None);
    for line in preprocessed.split_str("\n").filter(|line| !line.trim_ascii().is_empty()) {
        match LineMarker::parse(line).filter(|marker| !marker.flags.contains(&b'"')) {
            Some(marker) => place = Some((marker.file, marker.is_system_header())),
            None => {
                if let Some((file, is_system)) = place.filter(|_| place != written_place) {
                    code.extend([&[0], file, &[0, is_system.into()]].concat());
                    written_place = place;
                }
                // Lines other than directives are joined, because a stub's last brace is on the line
                // where its kernel ends.
                let line = line.trim_ascii();
                let end: &[u8] = if line.starts_with(b"#") { b"\n" } else { b"" };
                code.extend([end, line, end, b" "].concat());
            }
        }
    }
    Digest::of(code)
}

/// In such a string, blank lines count, and a line may look like a marker.
fn may_have_raw_string(text: &[u8]) -> bool {
    const LONGEST_DELIMITER: usize = 16;
    text.find_iter("R\"").any(|at| {
        let delimiter = text[at + 2..].iter().take(LONGEST_DELIMITER + 1);
        delimiter.take_while(|byte| !b" )\\\n".contains(byte)).any(|&byte| byte == b'(')
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_same_code(one: &str, other: &str) -> bool {
        code_digest(one.as_bytes(), false) == code_digest(other.as_bytes(), false)
    }

    #[test]
    fn line_numbers_count_only_where_code_can_see_them() {
        let moved = |code: &str| {
            let first = format!("# 1 \"a.cu\"\nint a;\n{code}\n");
            is_same_code(&first, &format!("# 1 \"a.cu\"\nint a;\n\n# 30 \"a.cu\"\n{code}\n"))
        };
        assert!(moved("const char *b = \"ERROR\";"));
        assert!(!moved("int b = __builtin_LINE();"));
        assert!(!is_same_code("auto a = R\"x(\n)x\";", "auto a = R\"x(\n\n)x\";"));
    }

    #[test]
    fn the_file_and_its_kind_count() {
        let code = "# 1 \"a.h\"\nint a;\n";
        assert!(!is_same_code(code, "# 1 \"b.h\"\nint a;\n"));
        assert!(!is_same_code(code, "# 1 \"a.h\" 3\nint a;\n"));
    }
}
