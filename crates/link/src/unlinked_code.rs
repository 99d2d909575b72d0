//! Finds out whether a link's inputs need a device link at all, without running Clang.

use std::env;
use std::ffi::OsString;

use anyhow::Result;
use offcc_options::expand_response_files;

use crate::host_line::HostLine;
use crate::scan::{Inputs, Kind, Store};
use crate::select::awaiting_link;

/// The kinds of device code that still need a device link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub(crate) struct UnlinkedCode {
    pub(crate) cuda: bool,
    pub(crate) hip: bool,
    pub(crate) openmp: bool,
}

/// Looks at the files and libraries in `linker_args`, and ignores those that it cannot find or
/// that only the host linker understands. Every archive member counts, since sources that are not
/// compiled yet may need it.
pub(crate) fn find(linker_args: &[OsString]) -> Result<UnlinkedCode> {
    let mut line = HostLine::of_linker(&expand_response_files(linker_args)?);
    line.folders.extend(implicit_folders());
    let store = Store::default();
    let inputs = Inputs::scan(&line, &store);
    let mut survey = UnlinkedCode::default();
    for (object, awaits_link) in inputs.objects.iter().zip(awaiting_link(&inputs)) {
        if !object.lazy {
            object.check()?;
        }
        for device_file in
            object.device_files().iter().filter(|_| awaits_link && !object.is_runtime)
        {
            survey.cuda |= device_file.kind == Some(Kind::Cuda);
            survey.hip |= device_file.kind == Some(Kind::Hip);
            survey.openmp |= device_file.kind == Some(Kind::OpenMp);
        }
    }
    Ok(survey)
}

/// The library folders that Clang adds after the user's. Asking it would slow every plain link.
fn implicit_folders() -> Vec<OsString> {
    let multiarch = format!("=/usr/lib/{}-linux-gnu", env::consts::ARCH);
    let mut folders = Vec::from([&multiarch, "=/usr/lib64", "=/usr/lib"].map(OsString::from));
    if let Some(list) = env::var_os("LIBRARY_PATH").filter(|list| !list.is_empty()) {
        folders.extend(env::split_paths(&list).map(OsString::from));
    }
    folders
}
