//! The flags that a link needs because of what its objects hold.

use std::ffi::OsString;

use anyhow::Result;
use offcc_options::{FileType, Invocation};
use offcc_toolchain::{Clang, sdk_flags};

use crate::unlinked_code;

/// For a link whose objects hold device code that is still to be linked, the flags that bring in
/// its runtime libraries. `None` if there is no such code.
pub fn runtime_flags(invocation: &Invocation, clang: &Clang) -> Result<Option<Vec<OsString>>> {
    let clang = &clang.see_through_wrapper().unwrap_or_else(|| clang.clone());
    // A wrapper may add the folder or the name of a library with device code.
    let [before, after] = clang.wrapper_flags_around_inputs().map(|flags| {
        let added = (!flags.is_empty()).then(|| Invocation::parse(flags, clang.is_cxx()).ok());
        added.flatten().map(|it| it.linker_arguments()).unwrap_or_default()
    });
    let found = unlinked_code::find(&[before, invocation.linker_arguments(), after].concat())?;
    if !(found.cuda || found.hip || found.openmp) {
        return Ok(None);
    }
    let mut flags =
        sdk_flags::for_device_link(invocation, clang, found.cuda || found.openmp, found.hip);
    if invocation.links_libraries() {
        let compiles_cuda = invocation.offloads_cuda();
        let offloads_openmp = invocation.offloads_openmp();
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
