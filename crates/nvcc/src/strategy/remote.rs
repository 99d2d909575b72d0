//! Runs `cudafe++` or `cicc` on a cluster. They read only a preprocessed file and the module ID.

use std::ffi::OsString;
use std::time::Duration;

use bstr::ByteSlice;
use offcc_cache::{Digest, Observations};
use offcc_cluster::Workload;
use offcc_worker::{Context, Done, Next, REMOTE_FOLDER, ResolvedJob, attempt_remotely};

const LEAST_TIME: Duration = Duration::from_millis(500);

/// The flags whose value is the next word.
const WITH_VALUE: &str = "--orig_src_file_name --orig_src_path_name --include_file_name \
    --module_id_file_name --gen_c_file_name --stub_file_name --gen_device_file_name -arch -o -maxreg";
/// The starts of the optimiser's flags that are known to use no file. Line information is not among
/// them: it names files by way of the working folder, which is another on a worker.
const OPTIMISER_FLAGS: &str = "-m64 -ftz= -prec_div= -prec_sqrt= -fmad= -fast-math -tused";
/// Flags with two dashes are the front end's, unless they have one of these in them.
const NOT_FRONT_END: [&str; 6] = ["/", "emit", "syntax", "debug", "pch", "split"];

/// `None` if the job is to run here.
pub(super) fn attempt(context: &mut Context) -> Option<Next> {
    let job = Some(context.job).filter(|job| has_only_known_flags(&job.args))?;
    attempt_remotely(context, &workload(job), |cache, layout| {
        Some((layout.action(cache, &remote_args(job))?, Observations::default()))
    })
}

pub(super) fn note_time(context: &Context, done: &Done) {
    if let Some(cluster) =
        context.cluster.filter(|it| it.executes() && done.output.status.success())
    {
        cluster.note_time(context.cache, &workload(context.job), done.time);
    }
}

fn has_only_known_flags(args: &[OsString]) -> bool {
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        let word = arg.as_encoded_bytes();
        if WITH_VALUE.split(' ').any(|flag| arg == flag) {
            args.next();
        } else if !(word == b"-w"
            || !word.starts_with(b"-") && word.ends_with(b".ii")
            || OPTIMISER_FLAGS.split(' ').any(|flag| word.starts_with_str(flag))
            || word.starts_with(b"--") && !NOT_FRONT_END.iter().any(|it| word.contains_str(it)))
        {
            return false;
        }
    }
    true
}

fn workload(job: &ResolvedJob) -> Workload {
    let name = Digest::of_value(&job.subject);
    let kind = Some(Digest::of(job.program.as_os_str().as_encoded_bytes()));
    Workload { name, kind, least_time: LEAST_TIME, is_remote_at_first: true }
}

/// The files that nothing reads stay on the worker.
fn remote_args(job: &ResolvedJob) -> Vec<OsString> {
    let unread = &job.cache_policy().unkeyed_args;
    let place = |(position, arg): (usize, &OsString)| match unread.contains(&position) {
        true => format!("{REMOTE_FOLDER}/unread-{position}").into(),
        false => arg.clone(),
    };
    job.args.iter().enumerate().map(place).collect()
}
