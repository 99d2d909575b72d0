//! Runs GCC's preprocessor without its search for the real path of each system header.
//!
//! GCC names a system header by its real path if that is shorter. For this it reads a link for every
//! part of every path that it tries, and the cache must see each such call. With
//! `-fno-canonical-system-headers` it does not, and its output is the same unless it enters a system
//! header that has a shorter path. The line markers show all of those.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::{fs, io};

use bstr::ByteSlice;
use offcc_cache::{Digest, Run};
use offcc_worker::{Context, Done, Next, ResolvedJob, Strategy};

use super::read_sources::ReadSources;
use crate::line_marker::LineMarker;
use crate::steps::as_path;

const FLAG: &str = "-fno-canonical-system-headers";

pub(super) struct PreprocessWithGcc;

impl Strategy for PreprocessWithGcc {
    fn attempt(&mut self, context: &mut Context) -> io::Result<Next> {
        let (job, task, cache) = (context.job, context.task, &mut *context.cache);
        let note = cache.local_name(Digest::of_value(&("shorter paths", &job.subject.source)));
        if cache.recall::<()>(note).is_some() || job.cache_policy().uncacheable.is_some() {
            return ReadSources.attempt(context);
        }
        let (mut command, mut forecast) = (job.tuned_program(), Forecast::new(job));
        command.args(&job.args).arg(FLAG);
        let Some(mut run) = cache.observe_with(task, command, &mut |path| forecast.see(path))?
        else {
            return ReadSources.attempt(context);
        };
        match system_headers(job, &run) {
            Some(headers) if !headers.iter().any(|header| has_shorter_path(header.as_ref())) => {
                let links = cache.observe_links(task, headers.iter().map(Path::new));
                run.observations.add(&links);
                return Ok(Next::Finish(Done { took_shortcut: true, ..run.into() }));
            }
            // An error in the source says nothing of its next build.
            _ if run.output.status.success() || forecast.has_stopped => cache.remember(note, &()),
            _ => {}
        }
        cache.count_loss(task.kind, run.time);
        ReadSources.attempt(context)
    }

    fn finish(&mut self, context: &mut Context, done: &mut Done) {
        ReadSources.finish(context, done);
    }
}

/// The files that the preprocessor entered as system headers. `None` if they are not certain.
/// They are text, because a `Path` equals one that has a `.` more.
fn system_headers(job: &ResolvedJob, run: &Run) -> Option<BTreeSet<OsString>> {
    let output = job.outputs.first().filter(|_| run.output.status.success())?;
    let text = fs::read(output).ok()?;
    let read: HashSet<&OsStr> =
        run.observations.data_files().map(|file| file.path().as_os_str()).collect();
    let markers = text.find_iter("\n# ").filter_map(|at| text[at + 1..].lines().next());
    let markers = markers.filter_map(LineMarker::parse);
    let entered = markers.filter(|it| it.flags.contains(&b'1') && it.is_system_header());
    // A name with escapes is not among those that were read. A relative one depends on the folder.
    let known =
        |path: &Path| (read.contains(path.as_os_str()) && path.is_absolute()).then(|| path.into());
    entered.map(|marker| known(as_path(marker.file))).collect()
}

fn has_shorter_path(path: &Path) -> bool {
    fs::canonicalize(path).map_or(true, |real| real.as_os_str().len() < path.as_os_str().len())
}

/// Stops a run at the first header that will probably spoil it, such as one of CUDA 13's Thrust,
/// whose folder nvcc names by way of `bin/..`.
struct Forecast<'a> {
    /// The source's folder and those of `-I`, whose headers are seldom system headers.
    own_folders: Vec<&'a [u8]>,
    /// Those of `-isystem`, which may lie within the former.
    system_folders: Vec<&'a [u8]>,
    is_shortened: HashMap<PathBuf, bool>,
    has_opened_source: bool,
    source: Option<&'a Path>,
    has_stopped: bool,
}

impl<'a> Forecast<'a> {
    fn new(job: &'a ResolvedJob) -> Self {
        let source = job.inputs.first().map(PathBuf::as_path);
        let named = job.args.iter().filter_map(|arg| arg.as_encoded_bytes().strip_prefix(b"-I"));
        let beside = source.and_then(Path::parent).map(|it| it.as_os_str().as_encoded_bytes());
        let own_folders = named.chain(beside).filter(|it| !it.is_empty()).collect();
        let system = job.args.windows(2).filter(|pair| pair[0] == "-isystem");
        let system_folders = system.map(|pair| pair[1].as_encoded_bytes()).collect();
        let is_shortened = HashMap::new();
        Self {
            own_folders,
            system_folders,
            is_shortened,
            has_opened_source: false,
            source,
            has_stopped: false,
        }
    }

    fn see(&mut self, path: &Path) -> ControlFlow<()> {
        // Until then, GCC looks for its own programs.
        self.has_opened_source |= Some(path) == self.source;
        let name = path.as_os_str().as_encoded_bytes();
        let is_in = |folders: &[&[u8]]| folders.iter().any(|folder| name.starts_with(folder));
        if self.has_opened_source
            && path.is_absolute()
            && (is_in(&self.system_folders) || !is_in(&self.own_folders))
            && let Some(folder) = path.parent()
            && *self.is_shortened.entry(folder.into()).or_insert_with(|| has_shorter_path(folder))
        {
            self.has_stopped |= path.is_file();
        }
        if self.has_stopped { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

#[test]
fn the_forecast_stops_at_a_system_folder_with_a_detour_even_within_an_own_one() {
    let root = env!("CARGO_MANIFEST_DIR");
    let [own, system] = ["src/..", "src/../src"].map(|it| format!("{root}/{it}"));
    let mut forecast = Forecast {
        own_folders: vec![own.as_bytes()],
        system_folders: vec![system.as_bytes()],
        is_shortened: HashMap::new(),
        has_opened_source: true,
        source: None,
        has_stopped: false,
    };
    let paths =
        [format!("{own}/Cargo.toml"), format!("{system}/absent"), format!("{system}/lib.rs")];
    assert_eq!(paths.map(|path| forecast.see(path.as_ref()).is_break()), [false, false, true]);
}
