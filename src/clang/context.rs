//! Gathers the facts about this machine and folder that the planner needs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Result, bail};
use offcc_job::PreambleScope;
use offcc_options::Invocation;
use offcc_plan::PlanningContext;
use offcc_toolchain::Clang;

use crate::environment::{base_dir, own_path, ptxas_threads, working_dir};

pub(super) fn gather(
    invocation: &Invocation,
    clang: &Clang,
    is_cached: bool,
) -> Result<PlanningContext> {
    let working_dir = working_dir()?;
    let base = base_dir(&working_dir);
    let size =
        |input: &offcc_options::Input| fs::metadata(&input.name).map_or(0, |file| file.len());
    Ok(PlanningContext {
        offcc: own_path()?,
        clang: clang.path().to_owned(),
        base_spellings: base.as_deref().map(spellings_of_base).unwrap_or_default(),
        prefix_maps: prefix_maps(invocation, base.as_deref()),
        working_dir,
        input_sizes: invocation.inputs.iter().map(size).collect(),
        preambles: if is_cached { preamble_scope()? } else { PreambleScope::Off },
        ptxas_threads: ptxas_threads()?,
        is_folder: Path::is_dir,
    })
}

fn preamble_scope() -> Result<PreambleScope> {
    Ok(match &*env::var_os("OFFCC_PREAMBLE").unwrap_or_default().to_string_lossy() {
        "" | "all" => PreambleScope::All,
        "system" => PreambleScope::System,
        "off" => PreambleScope::Off,
        other => bail!("invalid value '{other}' in OFFCC_PREAMBLE; expected all, system or off"),
    })
}

/// A build writes `-I$PWD/include`, and `PWD` may lead through a link. So may `OFFCC_BASE_DIR`.
fn spellings_of_base(base: &Path) -> Vec<PathBuf> {
    let mut spellings = vec![base.to_owned()];
    let named = ["PWD", "OFFCC_BASE_DIR"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    for path in named.filter(|it| it.is_absolute() && !it.starts_with(base)) {
        let is_base = |folder: &&Path| fs::canonicalize(folder).is_ok_and(|real| real == base);
        spellings.extend(path.ancestors().find(is_base).map(|it| it.components().collect()));
    }
    spellings
}

/// Each folder also by its real path: a map names `$PWD`, which may lead through a link.
fn prefix_maps(invocation: &Invocation, base: Option<&Path>) -> Vec<(PathBuf, OsString)> {
    let is_below_base =
        |folder: &PathBuf| base.is_some_and(|it| folder != it && folder.starts_with(it));
    let mut maps = Vec::new();
    for (old, new) in invocation.prefix_maps().filter(|(old, _)| old.is_absolute()) {
        let without_final_slash = old.components().collect();
        let spellings = [Some(without_final_slash), fs::canonicalize(old).ok()];
        // A build may map each folder of a checkout to `.`, and `a/k.o` is not `b/k.o`.
        if !spellings.iter().flatten().any(is_below_base) {
            maps.extend(spellings.into_iter().flatten().map(|old| (old, new.to_owned())));
        }
    }
    maps
}
