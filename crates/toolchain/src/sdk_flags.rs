//! Adds the flags that name CUDA and ROCm, for the parts that a command needs and Clang would miss.

use std::ffi::OsString;

use anyhow::Result;
use offcc_options::{ArchChange, FileType, Invocation, Phase, PrintMode, SdkFlags, Sides};

use crate::clang::Clang;
use crate::sdk::{Cuda, DeviceLibraries, Hip};

/// Adds the SDK flags to a command. A command without offloading is returned unchanged.
pub fn add_to(
    mut args: Vec<OsString>,
    invocation: Invocation,
    clang: &Clang,
) -> Result<(Vec<OsString>, Invocation)> {
    let runs_tools =
        !invocation.is_info_request && invocation.print_mode <= Some(PrintMode::Commands);
    if !runs_tools || !invocation.may_offload() {
        return Ok((args, invocation));
    }
    let mut flags = for_sources(&invocation, clang);
    // Do not override a wrapper's own SDK flags. Probing a wrapper starts a process, so do it only
    // if there are flags to add.
    if !flags.is_empty()
        && let Some(clang) = clang.see_through_wrapper()
    {
        flags = for_sources(&invocation, &clang);
    }
    if flags.is_empty() {
        return Ok((args, invocation));
    }
    let flags = without_unused_warnings(flags);
    let words = invocation.with_flags(&flags);
    if words.ends_with(&flags) {
        // Response files stay files, in case Clang runs the command.
        args.extend(flags);
    } else {
        args.clone_from(&words);
    }
    Ok((args, Invocation::parse(&words, clang.is_cxx())?))
}

fn for_sources(invocation: &Invocation, clang: &Clang) -> Vec<OsString> {
    let given = clang.sdk_flags(invocation);
    [for_nvidia(invocation, &given), for_amd(invocation, &given, clang)].concat()
}

/// The flags for a link whose objects hold device code that is still to be linked.
pub fn for_device_link(
    invocation: &Invocation,
    clang: &Clang,
    needs_cuda: bool,
    needs_hip: bool,
) -> Vec<OsString> {
    let given = clang.sdk_flags(invocation);
    let cuda = needs_cuda.then(|| Cuda::find(&given)).flatten();
    let mut flags = cuda.map(|cuda| toolkit_flags(&cuda, invocation, &given)).unwrap_or_default();
    flags.extend(needs_hip.then(|| Hip::find(&given, clang)?.flag()).flatten());
    if flags.is_empty() { flags } else { without_unused_warnings(flags) }
}

/// The user did not write these flags, so Clang must not call them unused.
fn without_unused_warnings(flags: Vec<OsString>) -> Vec<OsString> {
    [vec!["--start-no-unused-arguments".into()], flags, vec!["--end-no-unused-arguments".into()]]
        .concat()
}

/// A toolkit changes the PTX version, so it is named only if Clang would fail without one.
fn for_nvidia(invocation: &Invocation, given: &SdkFlags) -> Vec<OsString> {
    let is_cuda = has_input(invocation, FileType::is_cuda);
    if !is_cuda && !openmp_targets(invocation, "nvptx", "sm_") {
        return Vec::new();
    }
    let phase = invocation.last_phase();
    let has_devices = invocation.sides != Sides::HostOnly;
    let headers = !given.without_headers && has_input(invocation, |it| it == FileType::Cuda);
    let libdevice = has_devices && !given.without_libraries && (is_cuda || phase != Phase::Backend);
    let embeds_cubins = is_cuda && phase == Phase::Backend && invocation.sides == Sides::Both;
    let assembles = (phase >= Phase::Assemble || embeds_cubins) && has_devices;
    let ptxas = assembles && !invocation.emit_llvm && !invocation.offload_lto;
    let lacks_ptxas = || given.ptxas_path.is_none() && which::which("ptxas").is_err();
    if !(headers || libdevice || (ptxas && lacks_ptxas())) {
        return Vec::new();
    }
    let has_back_end = has_devices && phase >= Phase::Backend;
    let without_ptx_version = given.without_ptx_version || !has_back_end;
    let given = &SdkFlags { without_headers: !headers, without_ptx_version, ..given.clone() };
    let Some(cuda) = Cuda::find(given) else { return Vec::new() };
    let mut flags = toolkit_flags(&cuda, invocation, given);
    if headers && let Some(cccl) = cuda.cccl_dir() {
        // Last, so that it hides no header that Clang would have found.
        flags.extend(["-idirafter".into(), cccl.into()]);
    }
    flags
}

fn toolkit_flags(cuda: &Cuda, invocation: &Invocation, given: &SdkFlags) -> Vec<OsString> {
    let mut flags = cuda.flags(given);
    if !cuda.clang_finds_it && invocation.last_phase() == Phase::Link {
        flags.extend(cuda.library_dir().into_iter().flat_map(|dir| ["-L".into(), dir.into()]));
    }
    flags
}

fn for_amd(invocation: &Invocation, given: &SdkFlags, clang: &Clang) -> Vec<OsString> {
    let is_hip = has_input(invocation, FileType::is_hip);
    let headers = !given.without_headers && has_input(invocation, |it| it == FileType::Hip);
    let runtime = !is_hip && invocation.hip_link && invocation.last_phase() == Phase::Link;
    let libraries = (is_hip || openmp_targets(invocation, "amdgcn", "gfx"))
        && invocation.sides != Sides::HostOnly
        && !given.without_libraries
        && !given.names_device_libraries;
    let hip = (headers || runtime).then(|| Hip::find(given, clang)?.flag());
    let libraries = libraries.then(|| DeviceLibraries::find(given, clang)?.flag());
    [hip, libraries].into_iter().flatten().flatten().collect()
}

fn has_input(invocation: &Invocation, is_wanted: fn(FileType) -> bool) -> bool {
    invocation.inputs.iter().any(|input| is_wanted(input.file_type))
}

/// Whether OpenMP may offload to the vendor whose triples and architectures start this way.
fn openmp_targets(invocation: &Invocation, triple: &str, arch: &str) -> bool {
    let is_named = |change: &ArchChange| match change {
        ArchChange::Add(name) => name.starts_with(arch) || name == "native",
        _ => false,
    };
    invocation.offloads_openmp()
        && (invocation.target_lists.iter().flatten().any(|name| name.starts_with(triple))
            || invocation.arch_changes.iter().any(|(_, change)| is_named(change)))
}
