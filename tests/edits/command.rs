//! The compile command, and the edits that can be made to it.

use fastrand::Rng;
use offcc_testkit::{Llvm, openmp_19};

use crate::tree::UNITS;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Language {
    Cuda,
    Hip,
    OpenMp,
}

const LEVELS: [&str; 7] = ["-O0", "-O1", "-O2", "-O2", "-O3", "-O3", "-Os"];
const ARITHMETIC: [&str; 6] = [
    "-fno-fast-math",
    "-fsigned-zeros",
    "-ffast-math",
    "-ffp-contract=off",
    "-ffp-contract=fast",
    "-fgpu-flush-denormals-to-zero",
];

#[derive(Clone, Debug)]
pub(crate) struct Compile {
    pub language: Language,
    pub llvm: Llvm,
    pub unit: &'static str,
    /// For `SOURCE_DATE_EPOCH`.
    pub date: u64,
    /// `-MD`, `-MMD` or neither.
    pub dependencies: Option<&'static str>,
    pub debug: bool,
    real_runtime: bool,
    level: &'static str,
    arithmetic: &'static str,
    relocatable: bool,
    warns: bool,
    /// One bit for each architecture.
    architectures: u8,
}

impl Compile {
    pub(crate) fn new(rng: &mut Rng, language: Language, llvm: Llvm, debug: bool) -> Self {
        Self {
            language,
            llvm,
            unit: UNITS[0],
            date: 0,
            dependencies: Some("-MD"),
            debug,
            real_runtime: false,
            level: rng.choice(LEVELS).unwrap(),
            arithmetic: rng.choice(ARITHMETIC).unwrap(),
            relocatable: rng.u8(..4) == 0,
            warns: true,
            architectures: 1,
        }
    }

    pub(crate) fn with_real_runtime(self) -> Self {
        Self { real_runtime: true, ..self }
    }

    pub(crate) fn change_flag(&mut self, rng: &mut Rng) -> String {
        match rng.u8(..8) {
            0 | 1 => self.level = rng.choice(LEVELS).unwrap(),
            2 | 3 => self.arithmetic = rng.choice(ARITHMETIC).unwrap(),
            4 => self.relocatable = !self.relocatable,
            5 => self.warns = !self.warns,
            6 => self.dependencies = rng.choice([None, Some("-MD"), Some("-MMD")]).unwrap(),
            _ => self.date = rng.u64(..3) * 100_000,
        }
        "change a flag".into()
    }

    pub(crate) fn change_architectures(&mut self, rng: &mut Rng) -> String {
        self.architectures = rng.choice([1, 1, 1, 2, 2, 3, 3, 7]).unwrap();
        "change the architectures".into()
    }

    /// The host's and each architecture's.
    pub(crate) fn passes(&self) -> usize {
        let args = self.args();
        let devices = args.iter().filter(|arg| arg.starts_with("--offload-arch=")).count();
        devices.max(1) + usize::from(!args.contains(&"--cuda-device-only".into()))
    }

    pub(crate) fn source(&self) -> String {
        let extension = if self.language == Language::OpenMp { "cpp" } else { "cu" };
        format!("src/{}.{extension}", self.unit)
    }

    /// Everything but the dependency flags.
    pub(crate) fn args(&self) -> Vec<String> {
        let mut args = match self.language {
            Language::Cuda => self.cuda_args(),
            Language::Hip => self.hip_args(),
            Language::OpenMp => self.openmp_args(),
        };
        let is_openmp = self.language == Language::OpenMp;
        let optional = [
            (self.arithmetic, !is_openmp || !self.arithmetic.starts_with("-fgpu")),
            ("-g", self.debug),
            ("-Wall", self.warns),
            ("-fgpu-rdc", self.relocatable && !is_openmp),
            ("-DREAL_RUNTIME", self.real_runtime),
            ("-nogpuinc", !self.real_runtime),
        ];
        args.extend(optional.iter().filter(|(_, given)| *given).map(|(flag, _)| flag.to_string()));
        args.extend(words(&format!(
            "{} -Wno-ignored-pragmas -Ifirst -Iinclude -isystem system -cuid={} -c {} -o out",
            self.level,
            self.unit,
            self.source()
        )));
        args
    }

    fn cuda_args(&self) -> Vec<String> {
        let mut args = self.llvm.cuda_flags();
        let names = ["sm_80", "sm_86", "sm_90"];
        if self.debug && self.level == "-O0" {
            // `ptxas -g` puts the name of Clang's random temporary in the cubin, so stop at PTX.
            args.extend(words("--cuda-device-only -S -Wno-unused-command-line-argument"));
        } else if self.llvm == Llvm::V19 {
            // The `fatbinary` that is installed with CUDA 12 refuses Clang 19's arguments.
            args.push("--cuda-device-only".into());
        } else {
            args.extend(self.architecture_flags(names));
            return args;
        }
        args.extend(self.architecture_flags(names).pop());
        args
    }

    fn hip_args(&self) -> Vec<String> {
        let architectures = self.architecture_flags(["gfx906", "gfx908", "gfx90a"]);
        [words("-x hip"), self.llvm.hip_flags(), architectures].concat()
    }

    /// Only Clang 19's runtime is built for GPUs.
    fn openmp_args(&self) -> Vec<String> {
        if self.llvm == Llvm::V22 {
            return words("-fopenmp -fopenmp-targets=x86_64-pc-linux-gnu");
        }
        let runtime = openmp_19().display().to_string();
        let mut args = words("-fopenmp");
        if self.architectures == 1 && !(self.debug && self.level == "-O0") {
            args.extend(self.llvm.cuda_flags());
            args.push(format!("--libomptarget-nvptx-bc-path={runtime}"));
            args.push("--offload-arch=sm_80".into());
        } else {
            args.extend(self.llvm.hip_flags());
            args.push(format!("--libomptarget-amdgpu-bc-path={runtime}"));
            args.extend(self.architecture_flags(["gfx906", "gfx908", "gfx90a"]));
        }
        args
    }

    fn architecture_flags(&self, names: [&str; 3]) -> Vec<String> {
        let chosen = (0..3).filter(|bit| self.architectures >> bit & 1 == 1);
        chosen.map(|bit| format!("--offload-arch={}", names[bit])).collect()
    }
}

pub(crate) fn words(text: &str) -> Vec<String> {
    text.split(' ').map(String::from).collect()
}
