//! Sends `ptxas`, device links and back ends to the cluster. `docs/remote.md` has the rules.

pub(crate) mod back_end;
mod layout;
mod ptx;

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use offcc_cache::{Cache, Digest, Task};
use offcc_cluster::{Cluster, Tool, Work};
use offcc_job::Role;
use offcc_remote::Blob;

use crate::Order;
use crate::compile::Done;
use crate::order::starts_with_any;
use layout::Layout;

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

/// Whether the results of such jobs are worth a round trip.
pub fn is_shared(role: Role) -> bool {
    !matches!(role, Role::Settings | Role::Packaging)
}

/// Runs a job that is no compiler pass, here or there.
pub(crate) fn run_tool(
    cache: &mut Cache,
    cluster: Option<&Cluster>,
    order: &Order,
    task: &Task,
) -> io::Result<Done> {
    let run_here =
        |cache: &mut Cache| cache.observe(task, order.tuned_command(), None).map(Done::from);
    let can_go = |cluster: &&Cluster| {
        cluster.executes()
            && matches!(order.role, Role::Ptxas | Role::DeviceLink)
            && uses_only_its_inputs(order)
    };
    let Some(cluster) = cluster.filter(can_go) else { return run_here(cache) };
    let work = work(order);
    let sent = cluster.wants(cache, &work).then(|| send(cache, cluster, order, task));
    let done = match sent.flatten() {
        Some(done) => done,
        None => {
            cluster.stay();
            run_here(cache)?
        }
    };
    if done.output.status.success() {
        cluster.note_time(cache, &work, done.time);
    }
    Ok(done)
}

fn send(cache: &mut Cache, cluster: &Cluster, order: &Order, task: &Task) -> Option<Done> {
    let (started, layout) = (Instant::now(), Layout::of(order)?);
    let mut errand = layout.errand(cache, &order.args)?;
    let tool = Tool::of(cache, &order.program, &order.private)?;
    let mut evidence = tool.evidence.clone();
    for input in order.inputs.iter().filter(|_| order.role == Role::Ptxas) {
        let (text, of_sources) = ptx::with_dates(cache, order, task, &fs::read(input).ok()?)?;
        errand.inputs.insert(layout.place(input).into(), Blob::bytes(text));
        evidence.add(&of_sources);
    }
    let outcome = cluster.run(cache, &tool, errand)?;
    let output = layout.deliver(cluster, &outcome)?;
    cluster.accept(task.kind, &outcome, started);
    let time = layout::time_taken(&outcome);
    Some(Done { output, evidence, time, took_shortcut: true, code_is_placeless: false })
}

/// A link without bitcode only copies code.
fn work(order: &Order) -> Work {
    let sizes = order.inputs.iter().filter_map(|path| fs::metadata(path).ok()).map(|it| it.len());
    // The device links of all programs have one label.
    let magnitude = sizes.sum::<u64>().checked_ilog2().filter(|_| !order.label.contains(" of "));
    let is_bitcode = |path: &PathBuf| {
        let mut magic = [0; 4];
        let read = File::open(path).and_then(|mut file| file.read_exact(&mut magic));
        read.is_ok() && magic == *b"BC\xc0\xde"
    };
    Work {
        name: Digest::of_value(&(&order.label, magnitude)),
        least_time: LEAST_TIME,
        goes_if_new: order.role == Role::Ptxas || order.inputs.iter().any(is_bitcode),
    }
}

/// Nobody watches the tool on a worker, where any other file would be the worker's own.
fn uses_only_its_inputs(order: &Order) -> bool {
    let private = order.private.as_os_str().as_encoded_bytes();
    let is_safe = |(at, arg): (usize, &OsString)| {
        let searches = starts_with_any(arg, &USES_OTHER_FILES) || arg == "--library";
        let is_search_folder =
            starts_with_any(arg, &["-L"]) || at > 0 && order.args[at - 1] == "-L";
        (!searches || LOOK_ALIKES.iter().any(|flag| arg == flag))
            && (is_search_folder
                || arg.as_encoded_bytes().contains_str(private)
                || !names_a_file(arg))
    };
    order.inputs.iter().all(|input| input.starts_with(&order.private))
        && order.args.iter().enumerate().all(is_safe)
}

/// Whether `arg` or a value within it may be a path, also of a file that is yet to be written.
fn names_a_file(arg: &OsStr) -> bool {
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

    fn can_go(flags: &str) -> bool {
        let args = format!("-plugin-opt=mcpu=gfx90a {flags} -o /private/b.out /private/a.o");
        uses_only_its_inputs(&Order {
            role: Role::DeviceLink,
            label: String::new(),
            private: "/private".into(),
            inputs: vec!["/private/a.o".into()],
            outputs: vec!["/private/b.out".into()],
            program: "ld.lld".into(),
            args: args.split(' ').map(OsString::from).collect(),
        })
    }

    #[test]
    fn a_link_that_may_read_or_write_another_file_stays() {
        for flags in ["--lto-O2", "-L /usr/lib", "-lineinfo", "-plugin-opt=-ratio=0.5"] {
            assert!(can_go(flags), "{flags}");
        }
        for flags in ["-lm", "/a", "-Map map", "--why-extract=new.txt", "--plugin-opt=save-temps"] {
            assert!(!can_go(flags), "{flags}");
        }
    }
}
