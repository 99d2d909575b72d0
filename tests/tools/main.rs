//! The bundler, the packager, `embed`, `inspect` and `extract`, against LLVM's and NVIDIA's tools.

mod bundler;
mod command_line;
mod damage;
mod embed;
mod extract;
mod files;
mod inspect;
mod packager;
mod require;

use std::ffi::OsStr;

use offcc_testkit::{Finished, Llvm, Sandbox, cuda_13};
use serde_json::Value;

const OFFCC: &str = env!("CARGO_BIN_EXE_offcc");

/// CUDA and HIP that needs no headers, so that it compiles in a moment.
const KERNELS: &str = r#"
#ifndef __NVCC__
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
struct dim3 { unsigned x, y, z; };
extern "C" int cudaLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
#endif
__attribute__((noinline)) static __device__ int helper(int x) { return x * 3; }
__global__ void scale(int *p) { *p = helper(*p); }
template <class T> __global__ void fill(T *p) { *p = 2; }
template __global__ void fill<float>(float *);
extern "C" __global__ void f() {}
"#;
const KERNEL_NAMES: [&str; 3] = ["void fill<float>(float*)", "scale(int*)", "f"];

/// Host code with section groups, exception tables, thread-local data and odd alignments.
const HOST_CODE: &str = r#"
template <class T> struct Shape { Shape() {} virtual ~Shape() {} T size; };
template struct Shape<int>;
thread_local int local;
int zeros[100];
alignas(64) int aligned = 3;
extern "C" int answer() { try { throw 39; } catch (int n) { return n + aligned + local; } }
"#;

/// A sandbox that holds `k.cu` and `k.hip`, with commands given as one line of plain words.
struct Bench(Sandbox);

impl std::ops::Deref for Bench {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Bench {
    fn new() -> Self {
        let sandbox = Sandbox::default();
        sandbox.write("k.cu", KERNELS);
        sandbox.write("k.hip", KERNELS);
        Self(sandbox)
    }

    fn line(&self, program: impl AsRef<OsStr>, line: &str) -> Finished {
        // LLVM 19's bundler takes whichever `llvm-objcopy` it finds.
        let objcopy = Llvm::V22.tool("llvm-objcopy");
        let path = format!("{}:/usr/bin:/bin", objcopy.parent().unwrap().display());
        Finished::of(self.command(program).env("PATH", path).args(line.split_whitespace()))
    }

    fn offcc(&self, line: &str) -> Finished {
        self.line(OFFCC, line)
    }

    #[track_caller]
    fn llvm(&self, llvm: Llvm, tool: &str, line: &str) -> Finished {
        self.line(llvm.tool(tool), line).ok()
    }

    #[track_caller]
    fn clang(&self, llvm: Llvm, line: &str) -> Finished {
        let cuda = llvm.cuda();
        let flags = format!("-w -nogpuinc -nogpulib --cuda-path={}", cuda.display());
        self.llvm(llvm, "clang++", &format!("{flags} {line}"))
    }

    #[track_caller]
    fn nvidia(&self, tool: &str, line: &str) -> Finished {
        self.line(cuda_13().join("bin").join(tool), line).ok()
    }

    /// Runs Clang, then repeats its calls of `tool` with offcc, and expects the same files.
    #[track_caller]
    fn replay(&self, llvm: Llvm, clang_line: &str, tool: &str, subcommand: &str) {
        let log = self.clang(llvm, &format!("-v -save-temps {clang_line}")).stderr();
        let calls = log.lines().filter_map(|line| line.split_once(&format!("/{tool}\" ")));
        let calls: Vec<_> = calls.map(|(_, args)| args.replace('"', "")).collect();
        assert!(!calls.is_empty(), "{clang_line} does not run {tool}:\n{log}");
        for args in calls {
            let (_, rest) = args.split_once("-output=").or(args.split_once("-o ")).unwrap();
            let output = rest.split(' ').next().unwrap();
            std::fs::rename(self.path(output), self.path("theirs")).unwrap();
            self.offcc(&format!("{subcommand} {args}")).ok();
            assert!(self.read(output) == self.read("theirs"), "{llvm:?}: {args}");
        }
    }

    #[track_caller]
    fn assert_same(&self, ours: &str, theirs: &str) {
        assert!(self.read(ours) == self.read(theirs), "{ours} differs from {theirs}");
    }

    /// The first file of `inspect --json`.
    #[track_caller]
    fn report(&self, line: &str) -> Value {
        let json = self.offcc(&format!("inspect --json {line}")).ok().stdout();
        serde_json::from_str::<Value>(&json).unwrap()["files"][0].take()
    }

    /// For each image, the given fields with spaces between.
    #[track_caller]
    fn images(&self, file: &str, fields: &str) -> Vec<String> {
        let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
        let row = |image: &Value| {
            fields.split(' ').map(|field| text(&image[field])).collect::<Vec<_>>().join(" ")
        };
        self.report(file)["images"].as_array().unwrap().iter().map(row).collect()
    }

    /// Writes `ARCH.ptx`, with one kernel.
    fn ptx(&self, arch: &str) {
        let head = format!(".version 9.0\n.target {arch}\n.address_size 64\n");
        self.write(format!("{arch}.ptx"), head + ".visible .entry k()\n{\nret;\n}\n");
    }

    /// Makes a fatbin with NVIDIA's tools, of images such as `elf:80 ptx:90a`.
    fn fatbin(&self, name: &str, images: &str, flags: &str) {
        let mut line = format!("-64 --create={name} {flags}");
        for (kind, sm) in images.split(' ').map(|image| image.split_once(':').unwrap()) {
            self.ptx(&format!("sm_{sm}"));
            if kind == "elf" {
                self.nvidia("ptxas", &format!("-arch=sm_{sm} sm_{sm}.ptx -o sm_{sm}.elf"));
            }
            line += &format!(" --image3=kind={kind},sm={sm},file=sm_{sm}.{kind}");
        }
        self.nvidia("fatbinary", &line);
    }
}
