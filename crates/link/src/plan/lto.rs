//! LTO through GNU ld and `LLVMgold.so`, for the cases where `clang-linker-wrapper` or
//! `clang-nvlink-wrapper` runs LTO in its own process.
//!
//! lld cannot do this: it refuses NVPTX bitcode, and lays AMD code out differently. The plug-in
//! takes any bitcode, and can write its result and exit before GNU ld tries to link it.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::Result;
use offcc_job::{Arg, Command, Role, Subject};
use offcc_options::joined;
use offcc_toolchain::jobs;

use super::Planner;
use super::group::cost;
use super::tools::LtoTools;
use crate::scan::Format;
use crate::select::{DeviceFiles, Group};

pub(super) fn plugin_option(value: impl AsRef<OsStr>) -> Arg {
    Arg::text(joined("-plugin-opt=", value))
}

impl<'o, 'a> Planner<'o, 'a> {
    /// Optimizes the bitcode among `device_files` together. `args` say what to write, and where.
    pub(super) fn optimize_together(
        &mut self,
        group: &Group,
        device_files: &DeviceFiles<'o, 'a>,
        tools: &LtoTools,
        args: Vec<Arg>,
    ) -> Result<()> {
        let mut all = vec![Arg::text("-shared"), Arg::text("-plugin"), Arg::text(&tools.plugin)];
        all.push(plugin_option(format!("mcpu={}", group.target.id.processor())));
        all.extend(self.clang_19_lto_options(group, device_files).iter().map(plugin_option));
        all.extend(
            symbols_used_by_objects(device_files)
                .map(|name| Arg::text(joined("--undefined=", name))),
        );
        for (object, device_file) in
            device_files.iter().filter(|(_, it)| it.format == Format::Bitcode)
        {
            all.push(Arg::Reads(self.extract_device_file(object, device_file, "bc")?));
        }
        all.extend(args);
        let subject = Subject::new(Role::DeviceLink, "LTO").for_device(&group.target);
        let job = jobs::tool(subject, Command::new(&tools.linker, all));
        self.plan.add_job(job.with_cost(cost(group)));
        Ok(())
    }

    /// The optimization level and target features. Releases after Clang 19 put these in the device
    /// linker's command themselves.
    fn clang_19_lto_options(&self, group: &Group, device_files: &DeviceFiles) -> Vec<OsString> {
        let link_tools = self.link.link_tools;
        if !link_tools.is_clang_19 {
            return Vec::new();
        }
        let stored = device_files
            .iter()
            .flat_map(|(_, device_file)| device_file.features.split_terminator(','));
        let features: BTreeSet<_> =
            stored.map(String::from).chain(group.target.features()).collect();
        let level = link_tools.flags.opt_level.iter().map(OsString::from);
        level.chain(features.iter().map(|feature| joined("-mattr=", feature))).collect()
    }
}

/// The symbols that the bitcode defines and GPU objects refer to. GNU ld cannot read those objects,
/// so LTO would drop these symbols unless `--undefined` names them.
fn symbols_used_by_objects<'a>(
    device_files: &DeviceFiles<'_, 'a>,
) -> impl Iterator<Item = &'a OsStr> {
    let (mut defined, mut in_objects) = (BTreeSet::new(), BTreeSet::new());
    for (_, device_file) in device_files {
        let symbols = device_file.symbols().iter();
        match device_file.format {
            Format::Bitcode => {
                defined.extend(symbols.filter(|it| it.is_exported()).map(|it| it.name))
            }
            _ => in_objects.extend(symbols.map(|symbol| symbol.name)),
        }
    }
    in_objects.into_iter().filter(move |name| defined.contains(name)).map(OsStr::from_bytes)
}
