//! The binary's side of the device link.

use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::Result;

use offcc_link::{HOST_LINK, Request};
use offcc_options::{FileType, Invocation};
use offcc_toolchain::Clang;

use crate::console::{Relay, Reported};
use crate::{dispatch, site};

/// `offcc link-wrapper`.
pub(crate) fn wrapper(args: &[OsString]) -> Result<()> {
    let answer = match args {
        [only] if only == "--help" || only == "-h" => Some(offcc_link::HELP),
        [only] if only == "--version" => Some(concat!("offcc ", env!("CARGO_PKG_VERSION"), "\n")),
        _ => None,
    };
    if let Some(text) = answer {
        return Ok(io::stdout().write_all(text.as_bytes())?);
    }
    let request = Request::parse(args)?;
    let runner = dispatch::link_runner(request.max_jobs())?;
    let mut relay = Relay::new(request.verbose());
    let offcc = site::own_path()?;
    let mut linker_complained = false;
    let result = offcc_link::link(&request, &offcc, &runner, &mut |report| {
        linker_complained = report.label == HOST_LINK && !report.stderr.is_empty();
        relay.show(&report);
    });
    match result {
        // This stands in for the linker, so the driver above it says that the link failed.
        Err(error) if linker_complained && error.to_string().ends_with("exit code 1") => {
            Err(Reported.into())
        }
        result => result.and(relay.finish()),
    }
}

/// For a link whose objects hold device code that is still to be linked, the flags that bring in
/// its runtime libraries. `None` if there is no such code.
pub(crate) fn runtime_flags(
    invocation: &Invocation,
    clang: &Clang,
) -> Result<Option<Vec<OsString>>> {
    let clang = &clang.see_through_wrapper().unwrap_or_else(|| clang.clone());
    // A wrapper may add the folder or the name of a library with device code.
    let [before, after] = clang.wrapper_flags_around_inputs().map(|flags| {
        let added = (!flags.is_empty()).then(|| Invocation::parse(flags, clang.is_cxx()).ok());
        added.flatten().map(|it| it.linker_arguments()).unwrap_or_default()
    });
    let found = offcc_link::survey(&[before, invocation.linker_arguments(), after].concat())?;
    if !(found.cuda || found.hip || found.openmp) {
        return Ok(None);
    }
    let mut flags = crate::discover::for_device_link(invocation, clang, &found);
    if invocation.links_libraries() {
        let compiles_cuda = invocation.inputs.iter().any(|input| input.file_type.is_cuda());
        let offloads_openmp = offcc_plan::offloads_openmp(invocation);
        if found.hip {
            // `--hip-link` finds ROCm, but Clang refuses it beside another kind of offloading.
            flags.push(
                if compiles_cuda || offloads_openmp { "-lamdhip64" } else { "--hip-link" }.into(),
            );
        }
        if found.openmp && !offloads_openmp {
            // `-fopenmp` would also change how this command's sources compile.
            flags.extend(clang.library_dir().into_iter().flat_map(|dir| ["-L".into(), dir.into()]));
            flags.extend(["-lomp", "-lomptarget"].map(OsString::from));
        }
    }
    if invocation.inputs.iter().all(|input| input.file_type == FileType::Object) {
        // Clang sees a plain link, and would call flags such as `-Xoffload-linker` unused.
        flags.push("-Qunused-arguments".into());
    }
    Ok(Some(flags))
}
