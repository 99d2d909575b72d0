//! Links device code across objects and archives, registers it, and runs the host link.
//!
//! A link scans its inputs into plain data, selects the code for each image, asks Clang for the
//! tools' settings, and plans jobs from all that. `docs/linking.md` has the rules.

mod diagnostics;
mod dry_run;
mod host_line;
mod nvidia;
mod plan;
mod registration;
mod request;
mod runtime_flags;
mod scan;
mod select;
mod target;
mod unlinked_code;

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use offcc_exec::{Report, Runner};
use offcc_job::Plan;
use offcc_options::joined;
use typed_arena::Arena;

pub use plan::is_host_link;
pub use request::{HELP, Request};
pub use runtime_flags::runtime_flags;

use host_line::{HostLine, Item, Linker};
use plan::LinkTools;
use plan::{Extracted, Files, Link};
use scan::{Inputs, Kind, OffloadDriver, Store};
use select::{NamedArchs, Selection};
use target::Family;

/// Carries out `request`. `offcc` is the program whose `bundler` and `packager` subcommands some
/// jobs run, and `report` gets each finished job.
pub fn link(
    request: &Request,
    offcc: &Path,
    runner: &Runner,
    report: &mut dyn FnMut(Report<'_>),
) -> Result<()> {
    let linker = Linker::at(&request.linker);
    let line = match linker {
        Linker::Archiver => HostLine::of_archiver(&request.linker_args),
        _ => HostLine::of_linker(&request.linker_args),
    };
    let store = Store::default();
    let mut inputs = Inputs::scan(&line, &store);
    if linker == Linker::Archiver {
        defer_device_links(&mut inputs);
    }
    let named = NamedArchs { required: &request.required, preferred: &request.preferred };
    let selection = select::select(&inputs, &line, linker, named)?;
    if selection.groups.is_empty() {
        ensure!(!request.fatbin_only, "the inputs have no device code");
        return runner.run(&plan::plain_link(request, &line, linker), report);
    }

    let scratch =
        tempfile::tempdir_in(runner.temp_dir()).context("cannot make a temporary folder")?;
    let libraries = cpu_libraries(request, &line, &inputs);
    let link_tools =
        dry_run::link_tools(request, &selection.groups, &libraries, runner, scratch.path())?;
    let device_libraries = Arena::new();
    let nvidia = selection.groups.iter().zip(&link_tools.lines).map(|(group, lines)| {
        let find = || nvidia::find(group, lines, &link_tools, &store, &device_libraries);
        (group.target.family() == Family::Nvptx).then(find).transpose()
    });
    let nvidia = nvidia.collect::<Result<Vec<_>>>()?;
    let files =
        Files::new(scratch.path(), saved_in(request, &line, &link_tools), line.output_path());
    let (line, inputs, selection, link_tools) = (&line, &inputs, &selection, &link_tools);
    let link =
        Link { request, line, linker, inputs, selection, link_tools, nvidia: &nvidia, offcc };
    let (plan, extracted) = link.plan(files)?;
    extracted.iter().try_for_each(write)?;
    run(&plan, &extracted, selection, inputs, runner, report)
}

/// As with Clang, an archive gets linked device code only for HIP from the old driver, whose
/// objects refer to it. Nothing would pull any other registration object out of the archive.
fn defer_device_links(inputs: &mut Inputs) {
    let mut device_files = inputs.objects.iter().flat_map(|object| object.device_files());
    let links_hip =
        !device_files.any(|it| (it.kind, it.driver) == (Some(Kind::Hip), OffloadDriver::New));
    for object in &mut inputs.objects {
        object
            .contents
            .device_files
            .retain(|device_file| links_hip && device_file.kind == Some(Kind::Hip));
    }
}

/// The host's libraries, as Clang flags. Code for a CPU may call them.
fn cpu_libraries(request: &Request, line: &HostLine, inputs: &Inputs) -> Vec<OsString> {
    let mut flags =
        Vec::from_iter(line.dynamic_linker.clone().filter(|it| Path::new(it).is_file()));
    flags.extend(line.folders.iter().map(|folder| joined("-L", line.under_sysroot(folder))));
    flags.extend(line.run_paths.iter().flat_map(|path| ["-rpath".into(), path.clone()]));
    for item in &line.items {
        match item {
            Item::Library { name, .. } => flags.push(joined("-l", name)),
            Item::File { arg: Some(at), .. }
                if inputs.named_libraries.binary_search(at).is_ok() =>
            {
                flags.extend(["-Xlinker".into(), request.linker_args[*at].clone()]);
            }
            _ => {}
        }
    }
    flags
}

/// The folder for `-save-temps`.
fn saved_in<'a>(request: &Request, line: &'a HostLine, link_tools: &LinkTools) -> Option<&'a Path> {
    let mode =
        request.driver_args.iter().rfind(|arg| arg.to_string_lossy().contains("-save-temps"));
    let beside_output = mode.is_some_and(|mode| mode.as_encoded_bytes().ends_with(b"=obj"));
    let folder = line.output_path().parent().filter(|_| beside_output);
    link_tools.flags.save_temps.then(|| folder.unwrap_or(Path::new("")))
}

fn write(file: &Extracted) -> Result<()> {
    let folder = file.path.parent().map_or(Ok(()), fs::create_dir_all);
    let written = folder.and_then(|()| fs::write(&file.path, &file.contents));
    written.with_context(|| format!("cannot write '{}'", file.path.display()))
}

fn run(
    plan: &Plan,
    extracted: &[Extracted],
    selection: &Selection,
    inputs: &Inputs,
    runner: &Runner,
    report: &mut dyn FnMut(Report<'_>),
) -> Result<()> {
    let mut cause = None;
    let result = runner.run(plan, &mut |job| {
        let group = selection.groups.iter().find(|group| *job.subject == plan::link_subject(group));
        if let Some(group) = group.filter(|_| !job.succeeded) {
            cause = diagnostics::undefined_symbol(job.stderr, group, inputs);
        }
        report(Report { stderr: &diagnostics::with_origins(job.stderr, extracted), ..job });
    });
    result.map_err(|error| cause.filter(|_| error.is::<offcc_exec::JobFailed>()).unwrap_or(error))
}
