//! A scratch machine: variables, and real toolchains linked into the layouts that people have.

use std::ffi::OsString;
use std::fs;
use std::ops::Deref;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use offcc_testkit::{Finished, Llvm, Sandbox, cuda_13};

pub(crate) const OFFCC: &str = env!("CARGO_BIN_EXE_offcc");
pub(crate) const BITCODE: &str = "/usr/lib/x86_64-linux-gnu/amdgcn/bitcode";
/// Needs no runtime headers.
pub(crate) const KERNEL: &str = r#"
struct dim3 { unsigned x, y, z; };
extern "C" int cudaLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
__attribute__((global)) void scale(float* x) { *x = *x * 2 + 1; }
"#;

pub(crate) struct Machine {
    sandbox: Sandbox,
    variables: Vec<(&'static str, OsString)>,
}

impl Deref for Machine {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Machine {
    /// Holds `a.cu` and `a.hip`.
    pub(crate) fn new() -> Self {
        let machine = Self { sandbox: Sandbox::default(), variables: Vec::new() };
        machine.write("a.cu", KERNEL);
        machine.write("a.hip", KERNEL);
        machine
    }

    /// `~` in `value` is the working folder.
    pub(crate) fn set(&mut self, name: &'static str, value: &str) {
        self.variables.push((name, self.expand(value).into()));
    }

    pub(crate) fn expand(&self, text: &str) -> String {
        text.replace("~/", self.path("").to_str().unwrap())
    }

    /// Runs `program` with `args`, split at spaces.
    pub(crate) fn call(&self, program: impl AsRef<Path>, args: &str) -> Finished {
        Finished::of(&mut self.command_with(program.as_ref(), args))
    }

    fn command_with(&self, program: &Path, args: &str) -> Command {
        let mut command = self.command(program);
        command.envs(self.variables.iter().cloned()).args(self.expand(args).split_whitespace());
        command
    }

    /// Asserts that offcc ran the command itself, or a comparison with Clang could not fail.
    #[track_caller]
    pub(crate) fn build(&self, args: &str) -> Finished {
        let finished = Finished::unless_handed_over(&mut self.command_with(OFFCC.as_ref(), args));
        finished.expect("offcc plans the command").ok()
    }

    pub(crate) fn offcc(&self, args: &str) -> Finished {
        self.call(OFFCC, args)
    }

    pub(crate) fn clang(&self, args: &str) -> Finished {
        self.call(Llvm::V22.tool("clang"), args)
    }

    /// The commands that offcc would run, with `~` for the working folder.
    #[track_caller]
    pub(crate) fn plan(&self, args: &str) -> String {
        self.offcc(&format!("{args} -###")).ok().stderr().replace(&self.expand("~/"), "~/")
    }

    pub(crate) fn link(&self, name: impl AsRef<Path>, target: impl AsRef<Path>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        symlink(target, path).unwrap();
    }

    /// A CUDA 13 toolkit at `root`, whose programs are really there.
    pub(crate) fn add_cuda(&self, root: &str) {
        self.add_cuda_tools(root);
        for part in ["include", "lib"] {
            self.link(format!("{root}/{part}"), cuda_13().join(part));
        }
    }

    /// The same in conda's layout.
    pub(crate) fn add_conda_cuda(&self, prefix: &str) {
        self.add_cuda_tools(prefix);
        fs::create_dir(self.path(prefix).join("include")).unwrap();
        let target = PathBuf::from(prefix).join("targets/x86_64-linux");
        for part in ["include", "lib"] {
            self.link(target.join(part), cuda_13().join(part));
        }
        self.link(target.join("nvvm"), "../../nvvm");
        self.link(target.join("bin/nvcc"), "../../../bin/nvcc");
    }

    fn add_cuda_tools(&self, root: &str) {
        self.link(format!("{root}/nvvm"), cuda_13().join("nvvm"));
        // Links would lead a search to the real toolkit.
        for tool in ["nvcc", "ptxas", "fatbinary", "nvlink"] {
            let real = cuda_13().join("bin").join(tool);
            self.script(
                &format!("{root}/bin/{tool}"),
                &format!("exec '{}' \"$@\"", real.display()),
            );
        }
    }

    /// HIP's headers at `root`, as the version `major`.0.
    pub(crate) fn add_hip(&self, root: &str, major: u32) {
        self.link(format!("{root}/include/hip"), "/usr/include/hip");
        let version =
            format!("HIP_VERSION_MAJOR={major}\nHIP_VERSION_MINOR=0\nHIP_VERSION_PATCH=1\n");
        self.write(format!("{root}/share/hip/version"), version);
    }
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

#[track_caller]
pub(crate) fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} in:\n{text}");
}
