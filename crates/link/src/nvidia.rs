//! Finds NVIDIA's tools and the code in device libraries, as `clang-nvlink-wrapper` does.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use typed_arena::Arena;

use crate::host_line::{HostLine, Item};
use crate::plan::{Line, LinkTools, NvidiaTools, NvlinkLine};
use crate::scan::{Inputs, Store};
use crate::select::{self, Group};

pub(crate) fn find<'o, 'a>(
    group: &Group<'o, 'a>,
    lines: &'o [Line],
    link_tools: &LinkTools,
    store: &'a Store,
    libraries: &'o Arena<Inputs<'a>>,
) -> Result<NvidiaTools<'o, 'a>> {
    let no_link = || format!("Clang plans no device link for {}", group.target);
    let (ptxas, wrapper) = lines.first().zip(lines.last()).with_context(no_link)?;
    let cubin = ptxas.iter().skip_while(|word| *word != "--output-file").nth(1);
    let line = NvlinkLine::parse(wrapper, &link_tools.placeholders, cubin.with_context(no_link)?);
    let nvlink = find_nvlink(&line, Path::new(&ptxas[0]))?;
    let libraries = libraries.alloc(scan_libraries(&line, group, store)?);
    let device_files = select::with_libraries(group, libraries);
    Ok(NvidiaTools { line, ptxas, nvlink, device_files })
}

fn find_nvlink(line: &NvlinkLine, ptxas: &Path) -> Result<PathBuf> {
    let in_toolkit = line.cuda_path.iter().map(|cuda| cuda.join("bin/nvlink"));
    let mut places = in_toolkit.chain([ptxas.with_file_name("nvlink"), "nvlink".into()]);
    let found = places.find_map(|place| which::which(place).ok());
    found.context("cannot find 'nvlink'; name the CUDA installation with '--cuda-path'")
}

/// Reads the files that `-Xoffload-linker` names.
fn scan_libraries<'a>(line: &NvlinkLine, group: &Group, store: &'a Store) -> Result<Inputs<'a>> {
    let line = HostLine::of_linker(&line.libraries);
    for item in &line.items {
        match item {
            Item::File { path, .. } => {
                path.metadata().with_context(|| format!("cannot read '{}'", path.display()))?;
            }
            Item::Library { name, mode } => {
                let missing =
                    || format!("unable to find library -l{} for {}", name.display(), group.target);
                line.find_library(name, *mode).with_context(missing)?;
            }
            Item::StartGroup | Item::EndGroup => {}
        }
    }
    let mut inputs = Inputs::scan(&line, store);
    for object in &mut inputs.objects {
        object.contents.take_as_device_code(&group.target);
    }
    Ok(inputs)
}
