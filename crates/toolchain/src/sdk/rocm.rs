//! Finds HIP's headers and runtime, AMD's device libraries, and ROCm's own Clang.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use offcc_options::{SdkFlags, joined};

use super::{Candidate, Origin, lazily, number_in, prefix_of, usual, variable, versioned};
use crate::Clang;

const VERSION_FILES: [&str; 2] = ["share/hip/version", "bin/.hipVersion"];
const BITCODE: &str = "amdgcn/bitcode";

/// The folder that holds `include/hip` and the runtime library.
#[derive(Clone, Debug)]
pub struct Hip {
    pub root: PathBuf,
    pub origin: Origin,
    clang_finds_it: bool,
}

impl Hip {
    pub fn find(flags: &SdkFlags, clang: &Clang) -> Option<Self> {
        let flag = flags.hip_path.clone().map(|path| (path, Origin::Flag("--hip-path")));
        // Clang would let `HIP_PATH` win even over `--rocm-path`.
        let named = flag.or_else(|| variable("HIP_PATH")).or_else(|| named_root(flags));
        let has_hip = |(root, _): &Candidate| VERSION_FILES.iter().any(|it| root.join(it).exists());
        let clangs = named.or_else(|| clangs_roots(flags, clang).find(has_hip));
        let clang_finds_it = clangs.is_some();
        let (root, origin) = clangs.or_else(|| other_roots().find(has_hip))?;
        Some(Self { root, origin, clang_finds_it })
    }

    /// The flag that makes Clang use it.
    pub fn flag(&self) -> Option<OsString> {
        (!self.clang_finds_it).then(|| joined("--hip-path=", &self.root))
    }

    /// The major, minor and patch version.
    pub fn version(&self) -> Option<[u32; 3]> {
        VERSION_FILES.iter().find_map(|file| {
            let part = |name| number_in(&self.root.join(file), &format!("HIP_VERSION_{name}="));
            Some([part("MAJOR")?, part("MINOR")?, part("PATCH").unwrap_or(0)])
        })
    }
}

/// The folder of `ocml.bc` and its like.
#[derive(Clone, Debug)]
pub struct DeviceLibraries {
    pub dir: PathBuf,
    pub origin: Origin,
    clang_finds_it: bool,
}

impl DeviceLibraries {
    pub fn find(flags: &SdkFlags, clang: &Clang) -> Option<Self> {
        if let Some((dir, origin)) = Self::clangs_choice(flags, clang) {
            return Some(Self { dir, origin, clang_finds_it: true });
        }
        let in_root = |(root, origin): Candidate| {
            let dir = bitcode_dirs(root).find(|dir| has_device_libraries(dir))?;
            Some(Self { dir, origin, clang_finds_it: false })
        };
        // If the user named a ROCm, search only that one.
        if let Some(root) = named_root(flags) {
            return in_root(root);
        }
        let hip = Hip::find(flags, clang).filter(|hip| hip.origin != Origin::UsualPlace);
        hip.map(|hip| (hip.root, hip.origin)).into_iter().chain(other_roots()).find_map(in_root)
    }

    /// The folder that Clang would use, by its own rules.
    fn clangs_choice(flags: &SdkFlags, clang: &Clang) -> Option<Candidate> {
        if let Some(dir) = &flags.device_library_path {
            return Some((dir.clone(), Origin::Flag("--rocm-device-lib-path")));
        }
        if let Some(named) = variable("HIP_DEVICE_LIB_PATH") {
            return Some(named);
        }
        let resources = resource_dirs(clang).into_iter();
        let own = resources.map(|dir| (dir.join("lib"), Origin::BesideClang));
        let root = named_root(flags);
        let searched = root.is_none().then(|| clangs_roots(flags, clang)).into_iter().flatten();
        let roots = own.chain(root).chain(searched);
        let mut dirs = roots.map(|(root, origin)| (root.join(BITCODE), origin));
        dirs.find(|(dir, _)| has_device_libraries(dir))
    }

    /// The flag that makes Clang use them.
    pub fn flag(&self) -> Option<OsString> {
        (!self.clang_finds_it).then(|| joined("--rocm-device-lib-path=", &self.dir))
    }

    /// The code object versions that they have a library for, the newest first.
    pub fn code_object_versions(&self) -> Vec<u32> {
        let has = |it: &u32| self.dir.join(format!("oclc_abi_version_{it}00.bc")).exists();
        (4..10).rev().filter(has).collect()
    }
}

fn has_device_libraries(dir: &Path) -> bool {
    dir.join("ocml.bc").exists()
}

/// The folders that may hold ROCm's own Clang.
pub(crate) fn clang_dirs() -> impl Iterator<Item = Candidate> {
    let roots = variable("ROCM_PATH").into_iter().chain(other_roots());
    let dirs =
        |(root, origin): Candidate| ["llvm/bin", "lib/llvm/bin"].map(|it| (root.join(it), origin));
    variable("HIP_CLANG_PATH").into_iter().chain(roots.flat_map(dirs))
}

/// Clang's resource folder, and those of any other releases in the same prefix.
fn resource_dirs(clang: &Clang) -> Vec<PathBuf> {
    clang.library_dir().map(|dir| versioned(dir.join("clang"), "")).unwrap_or_default()
}

fn named_root(flags: &SdkFlags) -> Option<Candidate> {
    let flag = flags.rocm_path.clone().map(|path| (path, Origin::Flag("--rocm-path")));
    flag.or_else(|| variable("ROCM_PATH"))
}

/// Where Clang looks by itself, in its order.
fn clangs_roots(flags: &SdkFlags, clang: &Clang) -> impl Iterator<Item = Candidate> {
    let prefix = clang.prefix();
    let rocm = prefix.as_deref().filter(|it| it.ends_with("llvm")).and_then(Path::parent);
    let rocm = rocm.map(|it| it.parent().filter(|_| it.ends_with("lib")).unwrap_or(it).to_owned());
    let own = rocm.into_iter().chain(prefix).chain(resource_dirs(clang));
    let sysroot = flags.sysroot.clone().unwrap_or("/".into());
    own.map(|root| (root, Origin::BesideClang)).chain(usual_roots(sysroot))
}

fn usual_roots(sysroot: PathBuf) -> impl Iterator<Item = Candidate> {
    let [opt, local, usr] = ["opt", "usr/local", "usr"].map(|name| sysroot.join(name));
    let newest = lazily(move || versioned(opt, "rocm-").into_iter().next());
    [sysroot.join("opt/rocm")].into_iter().chain(newest).chain([local, usr]).map(usual)
}

fn other_roots() -> impl Iterator<Item = Candidate> {
    let programs = ["hipcc", "amdclang"].into_iter().filter_map(prefix_of);
    variable("CONDA_PREFIX").into_iter().chain(programs).chain(usual_roots("/".into()))
}

/// The layouts of ROCm before and after 6.2, of conda, of Debian 12, and of later Debians.
fn bitcode_dirs(root: PathBuf) -> impl Iterator<Item = PathBuf> {
    let multiarch = format!("lib/{}-linux-gnu", env::consts::ARCH);
    let fixed = [root.clone(), root.join("lib"), root.join(multiarch)];
    let llvms = lazily(move || {
        let lib = root.join("lib");
        [lib.join("llvm")].into_iter().chain(versioned(lib, "llvm-"))
    });
    let resources = llvms.flat_map(|llvm| versioned(llvm.join("lib/clang"), ""));
    let dirs = fixed.into_iter().chain(resources.flat_map(|dir| [dir.join("lib"), dir]));
    dirs.map(|dir| dir.join(BITCODE))
}
