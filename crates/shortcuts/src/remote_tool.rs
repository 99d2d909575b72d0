//! Runs `ptxas` and device links on a cluster. `docs/remote.md` has the rules.

mod ptx;

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bstr::ByteSlice;
use offcc_cache::{Cache, Digest, Observations};
use offcc_cluster::{Cluster, Workload};
use offcc_remote::Blob;
use offcc_worker::{
    Context, Done, LocalTool, Next, RemoteLayout, ResolvedJob, Strategy, attempt_remotely,
};

const LEAST_TIME: Duration = Duration::from_millis(300);

/// Starts of flags with which a tool searches for files, or writes some that no flag names.
const USES_OTHER_FILES: [&str; 16] = [
    "@",
    "-T",
    "-l",
    "--library=",
    "--script",
    "-Map",
    "--Map",
    "--reproduce",
    "--save-temps",
    "-save-temps",
    "-plugin-opt=save-temps",
    "--plugin-opt=save-temps",
    "--opt-remarks",
    "-plugin-opt=opt-remarks",
    "--plugin-opt=opt-remarks",
    "--time-trace",
];
const LOOK_ALIKES: [&str; 2] = ["-lineinfo", "-lto"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RemoteTool {
    Ptxas,
    DeviceLink,
}

impl Strategy for RemoteTool {
    fn attempt(&mut self, context: &mut Context) -> io::Result<Next> {
        let (job, task, tool) = (context.job, context.task, *self);
        let prepare = |cache: &mut Cache, layout: &RemoteLayout| {
            let (mut action, mut observations) =
                (layout.action(cache, &job.args)?, Observations::default());
            for input in job.inputs.iter().filter(|_| tool == Self::Ptxas) {
                let (text, of_sources) = ptx::with_dates(cache, job, task, &fs::read(input).ok()?)?;
                action.inputs.insert(layout.place(input).into(), Blob::bytes(text));
                observations.add(&of_sources);
            }
            Some((action, observations))
        };
        let next = cluster_for(context)
            .and_then(|_| attempt_remotely(context, &tool.workload(job), prepare));
        next.map_or_else(|| LocalTool.attempt(context), Ok)
    }

    fn finish(&mut self, context: &mut Context, done: &mut Done) {
        if let Some(cluster) = cluster_for(context).filter(|_| done.output.status.success()) {
            cluster.note_time(context.cache, &self.workload(context.job), done.time);
        }
    }
}

impl RemoteTool {
    fn workload(self, job: &ResolvedJob) -> Workload {
        let sizes = job.inputs.iter().filter_map(|path| Some(fs::metadata(path).ok()?.len()));
        // The device links of all programs have the same subject, so their size tells them apart.
        let magnitude = sizes.sum::<u64>().checked_ilog2().filter(|_| job.subject.source.is_none());
        Workload {
            name: Digest::of_value(&(&job.subject, magnitude)),
            kind: (self == Self::Ptxas).then(|| Digest::of("ptxas")),
            least_time: LEAST_TIME,
            // A link without bitcode only copies code.
            is_remote_at_first: self == Self::Ptxas || job.inputs.iter().any(starts_as_bitcode),
        }
    }
}

/// The cluster, if it executes jobs and could execute this one.
fn cluster_for<'a>(context: &Context<'a, '_>) -> Option<&'a Cluster> {
    let job = context.job;
    let is_private = |input: &PathBuf| input.starts_with(&job.private);
    context.cluster.filter(|cluster| {
        cluster.executes()
            && job.inputs.iter().all(is_private)
            && names_only_private_files(&job.args, &job.private)
    })
}

fn starts_as_bitcode(path: impl AsRef<Path>) -> bool {
    let mut magic = [0; 4];
    let read = File::open(path).and_then(|mut file| file.read_exact(&mut magic));
    read.is_ok() && magic == *b"BC\xc0\xde"
}

/// A remote run is not observed, and any other file would be the remote worker's own.
fn names_only_private_files(args: &[OsString], private: &Path) -> bool {
    let is_safe = |(at, arg): (usize, &OsString)| {
        let bytes = arg.as_encoded_bytes();
        let searches =
            USES_OTHER_FILES.iter().any(|start| bytes.starts_with_str(start)) || arg == "--library";
        let is_search_folder = bytes.starts_with(b"-L") || at > 0 && args[at - 1] == "-L";
        let is_private = bytes.contains_str(private.as_os_str().as_encoded_bytes());
        (!searches || LOOK_ALIKES.iter().any(|flag| arg == flag))
            && (is_search_folder || is_private || !names_a_file(arg))
    };
    args.iter().enumerate().all(is_safe)
}

/// Whether `arg` or a value within it may be a path, also of a file that is yet to be written.
pub(crate) fn names_a_file(arg: &OsStr) -> bool {
    let bytes = arg.as_encoded_bytes();
    let is_file = |part: &[u8]| part.to_path().is_ok_and(Path::is_file);
    bytes.contains(&b'/')
        || bytes.windows(2).any(|pair| pair[0] == b'.' && pair[1].is_ascii_alphabetic())
        || is_file(bytes)
        || bytes.split(|it| b"=,".contains(it)).any(is_file)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn can_run_remotely(flags: &str) -> bool {
        let args = format!("-plugin-opt=mcpu=gfx90a {flags} -o /private/b.out /private/a.o");
        let args = Vec::from_iter(args.split(' ').map(OsString::from));
        names_only_private_files(&args, Path::new("/private"))
    }

    #[test]
    fn a_link_that_may_read_or_write_another_file_runs_locally() {
        for flags in ["--lto-O2", "-L /usr/lib", "-lineinfo", "-plugin-opt=-ratio=0.5"] {
            assert!(can_run_remotely(flags), "{flags}");
        }
        for flags in ["-lm", "/a", "-Map map", "--why-extract=new.txt", "--plugin-opt=save-temps"] {
            assert!(!can_run_remotely(flags), "{flags}");
        }
    }
}
