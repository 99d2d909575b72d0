//! The names that Clang gives to outputs and saved temporaries.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use offcc_options::{FileType, Phase, SaveTemps};

use super::Name;
use crate::actions::{Action, ActionId, Actions, BoundTarget, Operation, Side};
use crate::offload_kind::OffloadKind;

pub(super) fn output(
    actions: &Actions<'_>,
    id: ActionId,
    bound: &BoundTarget,
    is_root: bool,
) -> Name {
    let invocation = actions.offloading.invocation;
    let action = &actions[id];
    if action.output == FileType::Nothing {
        return Name::Nothing;
    }
    if is_root {
        let is_text = invocation.last_phase() == Phase::Preprocess && is_preprocessed(actions, id);
        let default = || if is_text { "-".into() } else { derived(actions, action, bound, true) };
        return Name::Final(invocation.output.clone().unwrap_or_else(default));
    }
    let source = source_name(actions, action);
    let Some(save_temps) = invocation.save_temps else { return temporary(source, action, bound) };
    let name = derived(actions, action, bound, false);
    let folder = invocation.output.as_deref().and_then(Path::parent);
    let path = match folder.filter(|_| save_temps == SaveTemps::BesideOutput) {
        Some(folder) => folder.join(name),
        None => name,
    };
    let input = Path::new(&invocation.inputs[action.source].name);
    let is_the_input = Path::new(".").join(&path) == Path::new(".").join(input);
    if is_the_input { temporary(source, action, bound) } else { Name::Saved(path) }
}

fn is_preprocessed(actions: &Actions<'_>, id: ActionId) -> bool {
    match actions[id].operation {
        Operation::Offload | Operation::Bundle => is_preprocessed(actions, actions[id].inputs[0]),
        operation => operation == Operation::Preprocess,
    }
}

fn source_name<'a>(actions: &'a Actions<'_>, action: &Action) -> &'a OsStr {
    let name = &actions.offloading.invocation.inputs[action.source].name;
    Path::new(name).file_name().unwrap_or(name)
}

fn temporary(source: &OsStr, action: &Action, bound: &BoundTarget) -> Name {
    let before_first_dot = source.as_bytes().split(|&byte| byte == b'.').next().unwrap_or_default();
    let mut stem = OsStr::from_bytes(before_first_dot).to_owned();
    stem.push(arch_part(bound));
    Name::Temporary { stem, suffix: action.output.suffix() }
}

fn derived(actions: &Actions<'_>, action: &Action, bound: &BoundTarget, is_root: bool) -> PathBuf {
    let invocation = actions.offloading.invocation;
    let source = source_name(actions, action);
    let is_hip = bound.side == Side::Device(OffloadKind::Hip);
    let is_package = action.operation == Operation::Package;
    let per_source = is_package || (is_hip && !invocation.rdc);
    let (mut name, extension): (OsString, _) = match action.output {
        FileType::Image if !per_source => ("a.out".into(), String::new()),
        FileType::CudaFatbin | FileType::HipFatbin => {
            (source.into(), format!(".{}", action.output.suffix()))
        }
        output => (without_extension(source).into(), format!(".{}", output.suffix())),
    };
    let triple = bound.target.normal_triple();
    match bound.side {
        Side::Device(kind) => name.push(format!("-{}-{triple}", kind.name())),
        Side::Host(Some(_)) if !is_root => name.push(format!("-host-{triple}")),
        Side::Host(_) => {}
    }
    name.push(arch_part(bound));
    // Keeps the front end's bitcode apart from the back end's.
    let links_later = (is_hip && invocation.rdc)
        || (bound.side == Side::Device(OffloadKind::OpenMp) && bound.target.is_amdgcn());
    let backend_writes_bitcode =
        invocation.emit_llvm || (links_later && action.operation == Operation::Compile);
    if !is_root && action.output == FileType::Bitcode && backend_writes_bitcode {
        name.push(".tmp");
    }
    name.push(extension);
    name.into()
}

fn arch_part(bound: &BoundTarget) -> String {
    let arch = bound.target.arch.as_ref().filter(|arch| !arch.is_empty());
    arch.map(|arch| format!("-{arch}")).unwrap_or_default()
}

fn without_extension(name: &OsStr) -> &OsStr {
    let bytes = name.as_bytes();
    OsStr::from_bytes(&bytes[..bytes.iter().rposition(|&byte| byte == b'.').unwrap_or(bytes.len())])
}
