//! A folder in which Clang compiles small sources, and offcc or Clang links them.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use offcc_formats::elf::{DeviceSection, Elf};
use offcc_formats::{Region, bundle, fatbin, offload_binary};
use offcc_testkit::{Finished, Llvm, Sandbox, cuda_13, openmp_19, program};

pub(crate) const OFFCC: &str = env!("CARGO_BIN_EXE_offcc");
pub(crate) const OLD_DRIVER: &str = "-fgpu-rdc --no-offload-new-driver";
pub(crate) const NEW_DRIVER: &str = "-fgpu-rdc --offload-new-driver";
pub(crate) const ON_CPU: &str = "-fopenmp -fopenmp-targets=x86_64-pc-linux-gnu";

/// Calls a device function in another file.
pub(crate) const CALLER: &str = "__device__ int helper(int);
    __global__ void kernel(int *p) { *p = helper(*p); }
    int main() {}";
pub(crate) const HELPER: &str = "__device__ int table[4] = {1, 2, 3, 4};
    __device__ int helper(int i) { return table[i & 3]; }";

pub(crate) struct Project {
    sandbox: Sandbox,
    /// The Clang in use. Tests change it to mix releases.
    pub llvm: Llvm,
    /// A script that stands in front of that Clang.
    pub wrapper: Option<PathBuf>,
}

impl Deref for Project {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Project {
    /// `-lamdhip64` and `-lcudart` find the recording runtime.
    pub(crate) fn new(llvm: Llvm) -> Self {
        let project = Self { sandbox: Sandbox::default(), llvm, wrapper: None };
        project.write("sdk/gpu.h", include_str!("gpu.h"));
        project.write("sdk/recorder.c", include_str!("recorder.c"));
        project.clang("-w -fPIC -c -xc sdk/recorder.c -o sdk/recorder.o").ok();
        project.ar("rc sdk/libamdhip64.a sdk/recorder.o");
        symlink("libamdhip64.a", project.path("sdk/libcudart.a")).unwrap();
        project.make_cuda_12();
        project
    }

    /// CUDA 12, with a `fatbinary` that also takes the flags of Clang 19, which CUDA 13 dropped.
    fn make_cuda_12(&self) {
        let real = Llvm::V19.cuda();
        let translate = "s/^--image=profile=sm_/--image3=kind=elf,sm=/;\
                         s/^--image=profile=compute_/--image3=kind=ptx,sm=/";
        let tool = real.join("bin/fatbinary");
        let body =
            format!("exec '{}' $(printf '%s\\n' \"$@\" | sed '{translate}')", tool.display());
        self.script("sdk/cuda/bin/fatbinary", &body);
        for part in ["bin/ptxas", "bin/nvlink", "include", "lib64", "nvvm"] {
            symlink(real.join(part), self.path("sdk/cuda").join(part)).unwrap();
        }
    }

    fn compiler(&self) -> PathBuf {
        self.wrapper.clone().unwrap_or_else(|| self.llvm.tool("clang++"))
    }

    fn cuda(&self) -> PathBuf {
        if self.llvm == Llvm::V19 { self.path("sdk/cuda") } else { cuda_13() }
    }

    fn openmp(&self) -> PathBuf {
        if self.llvm == Llvm::V19 { openmp_19() } else { self.llvm.tool("../lib") }
    }

    /// `line` split at spaces, after the flags that find this project's toolkits.
    fn args(&self, line: &str) -> Vec<String> {
        let (cuda, openmp) = (self.cuda(), self.openmp());
        let mut args = vec![format!("--cuda-path={}", cuda.display()), "-Lsdk".into()];
        args.extend([format!("-L{}", openmp.display()), "-w".into(), "-Qunused-arguments".into()]);
        args.extend(line.split_whitespace().map(String::from));
        args
    }

    /// Clang finds nvlink only on `PATH`.
    pub(crate) fn clang(&self, line: &str) -> Finished {
        let mut command = self.command(self.compiler());
        command.env("PATH", format!("/usr/bin:/bin:{}/bin", self.cuda().display()));
        Finished::of(command.args(self.args(line)))
    }

    pub(crate) fn offcc(&self, line: &str) -> Finished {
        let finished = self.offcc_under(&[], line);
        self.assert_no_litter();
        finished
    }

    /// Runs offcc behind the words of `prefix`.
    pub(crate) fn offcc_under(&self, prefix: &[&str], line: &str) -> Finished {
        let mut words = prefix.iter().chain(&[OFFCC]);
        let mut command = self.command(words.next().unwrap());
        Finished::of(command.args(words).arg(self.compiler()).args(self.args(line)))
    }

    /// Has Clang compile `source`, saved as `name`, to an object beside it.
    pub(crate) fn compile(&self, name: &str, flags: &str, source: &str) {
        self.write(name, source);
        let (stem, extension) = name.rsplit_once('.').unwrap();
        let headers = match extension {
            "cu" => "-nogpuinc -include sdk/gpu.h",
            "hip" => "-nogpuinc -nogpulib -include sdk/gpu.h",
            _ => "",
        };
        self.clang(&format!("-fPIC {headers} {flags} -c {name} -o {stem}.o")).ok();
    }

    pub(crate) fn ar(&self, line: &str) {
        self.run(program("ar"), line.split_whitespace()).ok();
    }

    /// The lines that a program prints. OpenMP may not fall back to running on the host.
    pub(crate) fn output_of(&self, name: &str) -> Vec<String> {
        let mut command = self.command(self.path(name));
        let libraries = std::env::join_paths([self.path(""), self.openmp()]).unwrap();
        command.env("OMP_TARGET_OFFLOAD", "mandatory").env("LD_LIBRARY_PATH", libraries);
        Finished::of(&mut command).ok().stdout().lines().map(String::from).collect()
    }

    /// The kernels that a program registers.
    pub(crate) fn registered_kernels(&self, name: &str) -> BTreeSet<String> {
        let kernel = |line: &String| Some(line.split_once(" kernel ")?.1.split(' ').next()?.into());
        self.output_of(name).iter().filter_map(kernel).collect()
    }

    /// The architecture and the bytes of each linked image in a file, in stored order.
    pub(crate) fn images(&self, name: &str) -> Vec<(String, Vec<u8>)> {
        let file = self.read(name);
        let elf = Elf::parse(Region::new(&file)).unwrap();
        let mut images = Vec::new();
        for section in elf.device_sections(DeviceSection::Fatbins) {
            let entries = fatbin::walk(section).unwrap().into_iter().flat_map(|it| it.entries);
            images.extend(entries.map(|it| (it.arch(), it.contents().unwrap().into_owned())));
        }
        for section in elf.device_sections(DeviceSection::Bundles) {
            for entry in bundle::read_binary(section).unwrap().into_iter().skip(1) {
                let arch = entry.id.split_once("--").unwrap().1;
                images.push((arch.into(), entry.data.bytes().into()));
            }
        }
        for section in elf.device_sections(DeviceSection::OffloadBinaries) {
            let entries = offload_binary::read(section).unwrap();
            images.extend(entries.iter().map(|it| (it.arch().into(), it.image.bytes().into())));
        }
        images
    }

    pub(crate) fn architectures(&self, name: &str) -> Vec<String> {
        let mut names: Vec<_> = self.images(name).into_iter().map(|(arch, _)| arch).collect();
        names.sort();
        names
    }

    /// Asserts that each image defines all of `present` and none of `absent`.
    #[track_caller]
    pub(crate) fn assert_defines(&self, name: &str, present: &[&str], absent: &[&str]) {
        let images = self.images(name);
        assert!(!images.is_empty(), "{name} has no device code");
        for (arch, image) in images {
            let symbols = Elf::parse(Region::new(&image)).unwrap().symbols().unwrap();
            let defines = |name: &&str| {
                symbols.iter().any(|it| it.is_defined() && it.name() == name.as_bytes())
            };
            assert_eq!(present.iter().find(|name| !defines(name)), None, "missing for {arch}");
            assert_eq!(absent.iter().copied().find(defines), None, "linked for {arch}");
        }
    }

    /// Links `line` with Clang and with offcc, and asserts that the images are the same.
    #[track_caller]
    pub(crate) fn assert_links_like_clang(&self, line: &str) {
        self.clang(&format!("{line} -o theirs")).ok();
        let mut command = self.command(OFFCC);
        command.arg(self.compiler()).args(self.args(&format!("{line} -o ours")));
        Finished::unless_handed_over(&mut command).expect("offcc plans the link").ok();
        self.assert_no_litter();
        let (ours, theirs) = (self.images("ours"), self.images("theirs"));
        assert!(!theirs.is_empty() && ours == theirs, "{:?}: images differ for {line}", self.llvm);
    }
}
