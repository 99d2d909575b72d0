//! Finds the CUDA toolkit.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use offcc_options::{SdkFlags, joined};

use super::{Candidate, Origin, lazily, number_in, prefix_of, python, usual};
use super::{variable, versioned};

/// Debian's toolkit: the headers and programs are in `/usr`, and this is a stand-in for Clang.
const DEBIAN: &str = "usr/lib/cuda";

#[derive(Clone, Debug)]
pub struct Cuda {
    /// Holds `include` and `nvvm`.
    pub root: PathBuf,
    /// Holds `ptxas`. In conda's layout it is not below `root`.
    pub tools: PathBuf,
    pub origin: Origin,
    /// Whether Clang needs no flag from us to use it.
    pub clang_finds_it: bool,
}

impl Cuda {
    pub const VARIABLES: [&str; 2] = ["CUDA_HOME", "CUDA_PATH"];

    pub fn find(flags: &SdkFlags) -> Option<Self> {
        let Some((root, origin)) = clangs_choice(flags) else {
            return Self::others(flags).next();
        };
        // Clang takes a conda prefix for a toolkit, and then misses the headers.
        let split = Self::split(&root, origin).filter(|it| !it.works_without_flags(flags));
        let tools = root.join("bin");
        Some(split.unwrap_or(Self { root, tools, origin, clang_finds_it: true }))
    }

    /// The complete toolkits in places where Clang does not look, the best first.
    pub fn others(flags: &SdkFlags) -> impl Iterator<Item = Self> {
        let of_environment = lazily(|| {
            let named = Self::VARIABLES.into_iter().filter_map(variable);
            named.chain(lazily(|| prefix_of("nvcc"))).chain(python::toolkits())
        });
        let of_environment = (!flags.ignores_environment).then_some(of_environment);
        let usual_places = ["/usr/local/cuda", "/opt/cuda"].into_iter().map(PathBuf::from);
        let usual_places = usual_places.chain(lazily(|| versioned("/usr/local", "cuda-")));
        let candidates = of_environment.into_iter().flatten().chain(usual_places.map(usual));
        candidates.filter_map(|(root, origin)| {
            Self::split(&root, origin).or_else(|| Self::complete(root.join("bin"), root, origin))
        })
    }

    /// The toolkit in conda's layout, given its prefix or its folder below `targets`.
    fn split(folder: &Path, origin: Origin) -> Option<Self> {
        let (prefix, root) = match folder.parent().filter(|parent| parent.ends_with("targets")) {
            Some(targets) if !folder.join("bin/ptxas").exists() => {
                (targets.parent()?, folder.to_owned())
            }
            _ if folder.join("include/cuda.h").exists() => return None,
            _ => {
                let arch = env::consts::ARCH.replace("aarch64", "sbsa");
                (folder, folder.join(format!("targets/{arch}-linux")))
            }
        };
        Self::complete(prefix.join("bin"), root, origin)
    }

    fn complete(tools: PathBuf, root: PathBuf, origin: Origin) -> Option<Self> {
        let parts = [tools.join("ptxas"), root.join("include/cuda.h"), root.join("nvvm/libdevice")];
        let cuda = Self { root, tools, origin, clang_finds_it: false };
        parts.iter().all(|part| part.exists()).then_some(cuda)
    }

    /// conda splits the toolkit into two folders, and Clang finds only one. Returns whether that
    /// one is enough for this command, so that no flags need adding.
    fn works_without_flags(&self, flags: &SdkFlags) -> bool {
        if flags.cuda_path.as_ref() == Some(&self.root) {
            return which::which("fatbinary").is_ok();
        }
        let lists = ["CPATH", "CPLUS_INCLUDE_PATH"].into_iter().filter_map(env::var_os);
        let listed = lists.flat_map(|list| env::split_paths(&list).collect::<Vec<_>>());
        let mut dirs = flags.include_dirs.iter().cloned().chain(listed);
        // Clang reads CUDA's version from `include/cuda.h`, and writes PTX 4.2 without it.
        flags.without_ptx_version
            && (flags.without_headers || dirs.any(|dir| dir.join("cuda.h").exists()))
    }

    /// The flags that make Clang use it.
    pub fn flags(&self, given: &SdkFlags) -> Vec<OsString> {
        if self.clang_finds_it {
            return Vec::new();
        }
        let mut flags = vec![joined("--cuda-path=", &self.root)];
        if self.tools != self.root.join("bin") {
            // `-B` is for `fatbinary`. The device link looks for `nvlink` beside `ptxas`.
            flags.push(joined("-B", &self.tools));
            if given.ptxas_path.is_none() {
                flags.push(joined("--ptxas-path=", self.tools.join("ptxas")));
            }
        }
        flags
    }

    /// The folder of Thrust, CUB and libcu++, which since CUDA 13 is not `include` itself.
    pub fn cccl_dir(&self) -> Option<PathBuf> {
        Some(self.root.join("include/cccl")).filter(|dir| dir.is_dir())
    }

    pub fn library_dir(&self) -> Option<PathBuf> {
        ["lib64", "lib"].into_iter().map(|name| self.root.join(name)).find(|dir| dir.is_dir())
    }

    /// The major and minor version of its headers.
    pub fn version(&self) -> Option<(u32, u32)> {
        let root =
            if self.root.ends_with(DEBIAN) { self.root.ancestors().nth(2)? } else { &self.root };
        let number = number_in(&root.join("include/cuda.h"), "#define CUDA_VERSION")?;
        Some((number / 1000, number % 1000 / 10))
    }
}

/// The folder that Clang would take for the toolkit, by its own rules.
fn clangs_choice(flags: &SdkFlags) -> Option<Candidate> {
    if let Some(path) = &flags.cuda_path {
        return Some((path.clone(), Origin::Flag("--cuda-path")));
    }
    let sysroot = flags.sysroot.as_deref().unwrap_or(Path::new("/"));
    let on_path = (!flags.ignores_environment).then(|| prefix_of("ptxas")).flatten();
    let usual_places = ["usr/local/cuda", DEBIAN].map(|place| usual(sysroot.join(place)));
    on_path.into_iter().chain(usual_places).find(|(root, origin)| {
        let has = |part| root.join(part).exists();
        let spares_libdevice = flags.without_libraries && *origin == Origin::UsualPlace;
        has("bin") && has("include") && (spares_libdevice || has("nvvm/libdevice"))
    })
}
