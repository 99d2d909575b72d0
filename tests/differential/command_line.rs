//! Seeded command lines over languages, inputs, modes, sides, drivers and hosts.

use fastrand::Rng;
use offcc_testkit::Sandbox;

const PLAIN_SOURCES: [&str; 8] =
    ["b.cpp", "b.cpp", "c.c", "sub/b.cpp", "d.ll", "e.bc", "f.s", "g.ii"];
const LINKER_INPUTS: [&str; 6] = ["h.o", "h.o", "libi.a", "libj.so", "-lm", "-Wl,-z,now"];
const CUDA_SOURCES: [&str; 6] =
    ["a.cu", "a.cu", "a.cu", "sub/k.v2.cu", "-x cuda m.cpp -x none", "l.cui"];
const HIP_SOURCES: [&str; 6] =
    ["a.hip", "a.hip", "a.hip", "sub/k.v2.hip", "-x hip a.cu -x none", "l.hipi"];
const NVIDIA_ARCHS: [&str; 5] = ["sm_52", "sm_70", "sm_80", "sm_90a", "sm_80,sm_75"];
const AMD_ARCHS: [&str; 7] = [
    "gfx906",
    "gfx908",
    "gfx1100,gfx906",
    "gfx90a:xnack+",
    "gfx90a:xnack-",
    "gfx942:xnack+:sramecc-",
    "gfx11-generic -mcode-object-version=6",
];
const BAD_ARCHS: [&str; 5] = ["sm_1", "gfx90a", "gfx906:bad+", "sm_80", "gfx"];
/// Device code that the user names, and no job writes.
pub(crate) const USERS_FILE: &str = "users.bin";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Language {
    Cuda,
    Hip,
    OpenMp,
}

pub(crate) struct CommandLine {
    pub(crate) seed: u64,
    pub(crate) language: Language,
    pub(crate) driver: &'static str,
    pub(crate) args: Vec<String>,
}

pub(crate) fn write_inputs(sandbox: &Sandbox) {
    let lists = [&PLAIN_SOURCES[..], &LINKER_INPUTS, &CUDA_SOURCES, &HIP_SOURCES];
    for name in lists.concat().into_iter().filter(|name| !name.starts_with('-')) {
        sandbox.write(name, "");
    }
    sandbox.write("m.cpp", "");
}

impl CommandLine {
    pub(crate) fn generate(seed: u64) -> Self {
        let mut maker = Maker { rng: Rng::with_seed(seed), args: Vec::new() };
        let language = [Language::Cuda, Language::Hip, Language::OpenMp][maker.rng.usize(..3)];
        let driver = if maker.chance(30) { "clang++" } else { "clang" };
        maker.add("-nogpuinc -nogpulib");
        maker.add_targets(language);
        maker.add_flags(language);
        maker.add_inputs(language);
        maker.add_rival_flags();
        Self { seed, language, driver, args: maker.args }
    }

    /// The names of the sources that are in another language than the offloaded one.
    pub(crate) fn plain_sources(&self) -> Vec<&str> {
        let present = PLAIN_SOURCES
            .into_iter()
            .filter(|name| self.language != Language::OpenMp && self.has(name));
        present.map(|name| name.trim_start_matches("sub/")).collect()
    }

    pub(crate) fn has(&self, arg: &str) -> bool {
        self.args.iter().any(|other| other == arg)
    }
}

struct Maker {
    rng: Rng,
    args: Vec<String>,
}

impl Maker {
    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    fn add(&mut self, words: &str) {
        self.args.extend(words.split_whitespace().map(str::to_owned));
    }

    fn maybe(&mut self, percent: u32, choices: &[&str]) {
        self.maybe_after(percent, "", choices);
    }

    fn maybe_after(&mut self, percent: u32, prefix: &str, choices: &[&str]) {
        if self.chance(percent) {
            let choice = choices[self.rng.usize(..choices.len())];
            self.add(&format!("{prefix}{choice}"));
        }
    }

    fn add_targets(&mut self, language: Language) {
        let archs = match language {
            Language::Cuda => NVIDIA_ARCHS.to_vec(),
            Language::Hip => AMD_ARCHS.to_vec(),
            Language::OpenMp => [&NVIDIA_ARCHS[..], &AMD_ARCHS].concat(),
        };
        if language == Language::OpenMp {
            self.add("-fopenmp");
            if self.chance(45) {
                return self.add_openmp_triples();
            }
        }
        self.maybe_after(
            if language == Language::OpenMp { 100 } else { 90 },
            "--offload-arch=",
            &archs,
        );
        self.maybe_after(40, "--offload-arch=", &archs);
        self.maybe_after(10, "--cuda-gpu-arch=", &archs);
        self.maybe_after(4, "--offload-arch=", &BAD_ARCHS);
        if language != Language::OpenMp {
            self.maybe_after(10, "--no-offload-arch=", &[&archs[..], &["all"]].concat());
        }
    }

    fn add_openmp_triples(&mut self) {
        self.maybe_after(100, "-fopenmp-targets=", &[
            "x86_64-pc-linux-gnu",
            "x86_64-linux-gnu,aarch64-unknown-linux-gnu",
            "nvptx64-nvidia-cuda --offload-arch=sm_80,sm_70",
            "nvptx64 -Xopenmp-target -march=sm_80",
            "amdgcn-amd-amdhsa -Xopenmp-target=amdgcn-amd-amdhsa -march=gfx90a",
            "nvptx64-nvidia-cuda,amdgcn-amd-amdhsa \
             -Xopenmp-target=nvptx64-nvidia-cuda --offload-arch=sm_80 \
             -Xopenmp-target=amdgcn-amd-amdhsa --offload-arch=gfx908,gfx906",
            "x86_64-pc-linux-gnu,nvptx64-nvidia-cuda -Xopenmp-target=nvptx64-nvidia-cuda -march=sm_75",
        ]);
    }

    fn add_flags(&mut self, language: Language) {
        self.maybe(
            70,
            &[
                "-c",
                "-c",
                "-c",
                "-c",
                "-S",
                "-E",
                "-M",
                "-MM",
                "-fsyntax-only",
                "-c -emit-llvm",
                "-S -emit-llvm",
                "-shared",
                "--emit-static-lib",
                "-c -MD",
                "-c -S",
            ],
        );
        self.maybe(
            35,
            &[
                "--offload-device-only",
                "--cuda-device-only",
                "--offload-host-only",
                "--cuda-host-only",
                "--offload-device-only --offload-host-device",
            ],
        );
        self.maybe(60, &["--offload-new-driver", "--no-offload-new-driver"]);
        self.maybe(40, &["-fgpu-rdc", "-fgpu-rdc", "-fgpu-rdc", "-fgpu-rdc -fno-gpu-rdc"]);
        self.maybe(30, &["-save-temps", "-save-temps=obj", "--save-temps=cwd"]);
        self.maybe(30, &["-o out.x", "-o sub/out", "-oout.o", "-o -"]);
        self.maybe_after(
            25,
            "--target=",
            &["aarch64-linux-gnu", "powerpc64le-unknown-linux-gnu", "x86_64-unknown-linux-gnu"],
        );
        self.maybe(8, &["-foffload-lto", "-foffload-lto=thin"]);
        self.maybe(8, &["-flto", "-flto=thin", "-flto -ffat-lto-objects"]);
        self.maybe(4, &["-fno-integrated-as"]);
        self.maybe(4, &["--offload-link"]);
        self.maybe(
            20,
            &["-O2 -g", "-I a.cu", "-D l.cui -include h.o", "-Xarch_device -O3", "-Xclang -w"],
        );
        match language {
            Language::Cuda => {
                self.maybe(10, &["--cuda-include-ptx=sm_80", "--no-cuda-include-ptx=all"])
            }
            Language::Hip => {
                self.maybe(20, &["--gpu-bundle-output", "--no-gpu-bundle-output"]);
                self.maybe(20, &["--hip-link"]);
                self.maybe(4, &["-fhip-emit-relocatable --offload-device-only"]);
            }
            Language::OpenMp => {}
        }
    }

    /// The user's own uses of the flags that offcc places itself, where order decides.
    fn add_rival_flags(&mut self) {
        let flags = [
            "-Xclang -cuid=2".into(),
            format!("-fembed-offload-object={USERS_FILE}"),
            format!("-Xclang -fembed-offload-object={USERS_FILE}"),
            format!("-Xclang -fcuda-include-gpubinary -Xclang {USERS_FILE}"),
            format!("-Xclang -fopenmp-host-ir-file-path -Xclang {USERS_FILE}"),
        ];
        self.maybe(30, &flags.each_ref().map(String::as_str));
    }

    fn add_inputs(&mut self, language: Language) {
        let own: &[&str] = match language {
            Language::Cuda => &CUDA_SOURCES,
            Language::Hip => &HIP_SOURCES,
            Language::OpenMp => &["c.c", "b.cpp", "sub/b.cpp"],
        };
        self.maybe(10, &PLAIN_SOURCES);
        self.maybe(10, &LINKER_INPUTS);
        self.maybe(100, own);
        self.maybe(15, own);
        self.maybe(20, &PLAIN_SOURCES);
        self.maybe(20, &LINKER_INPUTS);
        self.maybe(1, &["missing.cu", "a.cu a.hip", "-x nonsense c.c", "--no-such-flag"]);
    }
}
