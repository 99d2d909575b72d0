//! LTO through GNU ld and LLVM's plug-in for it, where Clang's wrappers run LTO themselves.
//!
//! lld refuses NVPTX bitcode, and lays AMD code out differently. The plug-in takes any bitcode, and
//! can write its result and end the linker before that looks at it.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::Result;
use offcc_job::{Arg, Job, Role};
use offcc_options::joined;

use super::Planner;
use super::device::cost;
use crate::scan::Format;
use crate::select::{Group, Pieces};

pub(crate) struct LtoTools {
    pub(crate) linker: PathBuf,
    pub(crate) plugin: PathBuf,
}

pub(super) fn plugin_option(value: impl AsRef<OsStr>) -> Arg {
    Arg::text(joined("-plugin-opt=", value))
}

impl<'o, 'a> Planner<'o, 'a> {
    /// Optimizes the bitcode among `pieces` together. `args` say what to write, and where.
    pub(super) fn optimize_together(
        &mut self,
        group: &Group,
        pieces: &Pieces<'o, 'a>,
        tools: &LtoTools,
        args: Vec<Arg>,
    ) -> Result<()> {
        let mut all = vec![Arg::text("-shared"), Arg::text("-plugin"), Arg::text(&tools.plugin)];
        all.push(plugin_option(format!("mcpu={}", group.target.id.processor())));
        all.extend(self.wrapper_19_options(group, pieces).iter().map(plugin_option));
        all.extend(shared_symbols(pieces).map(|name| Arg::text(joined("--undefined=", name))));
        for (object, piece) in pieces.iter().filter(|(_, it)| it.format == Format::Bitcode) {
            all.push(Arg::Reads(self.extract_piece(object, piece, "bc")?));
        }
        all.extend(args);
        let label = format!("LTO for {}", group.target);
        self.plan.add_job(
            Job::new(label, &tools.linker, all).with_role(Role::DeviceLink).with_cost(cost(group)),
        );
        Ok(())
    }

    /// Later releases have these in the device linker's command.
    fn wrapper_19_options(&self, group: &Group, pieces: &Pieces) -> Vec<OsString> {
        let settings = self.link.settings;
        if !settings.is_clang_19 {
            return Vec::new();
        }
        let stored = pieces.iter().flat_map(|(_, piece)| piece.features.split_terminator(','));
        let features: BTreeSet<_> =
            stored.map(String::from).chain(group.target.features()).collect();
        let level = settings.flags.opt_level.iter().map(OsString::from);
        level.chain(features.iter().map(|feature| joined("-mattr=", feature))).collect()
    }
}

/// The linker cannot read GPU objects, so it is told which symbols of the bitcode they use.
fn shared_symbols<'a>(pieces: &Pieces<'_, 'a>) -> impl Iterator<Item = &'a OsStr> {
    let (mut defined, mut in_objects) = (BTreeSet::new(), BTreeSet::new());
    for (_, piece) in pieces {
        let symbols = piece.symbols().iter();
        match piece.format {
            Format::Bitcode => {
                defined.extend(symbols.filter(|it| it.is_offered()).map(|it| it.name))
            }
            _ => in_objects.extend(symbols.map(|symbol| symbol.name)),
        }
    }
    in_objects.into_iter().filter(move |name| defined.contains(name)).map(OsStr::from_bytes)
}
