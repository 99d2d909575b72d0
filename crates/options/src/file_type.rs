//! The kinds of file that a compile reads and writes, and the phases that each goes through.

use std::ffi::OsStr;

/// A stage of a compile, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Preprocess,
    Compile,
    Backend,
    Assemble,
    Link,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileType {
    C,
    Cxx,
    Cuda,
    Hip,
    AssemblyWithCpp,
    PreprocessedC,
    PreprocessedCxx,
    PreprocessedCuda,
    PreprocessedHip,
    Assembly,
    Bitcode,
    TextIr,
    LtoBitcode,
    LtoTextIr,
    Object,
    Image,
    CudaFatbin,
    HipFatbin,
    Dependencies,
    Nothing,
}

use FileType::*;

/// Extensions of languages that Clang compiles and offcc does not plan.
const UNPLANNED_EXTENSIONS: &str = "h H hh hpp hxx m M mm mi mii cl clcpp cli clii f F for FOR fpp \
    FPP f90 F90 f95 F95 f03 F03 f08 F08 cuf CUF adb ads ast ccm cppm cxxm c++m iim iih pcm pch gch \
    ifs hlsl cir rs";

impl FileType {
    /// Clang's name for the type, as after `-x`.
    pub fn name(self) -> &'static str {
        self.name_and_suffix().0
    }

    /// The extension of a file of this type that the driver names itself.
    pub fn suffix(self) -> &'static str {
        self.name_and_suffix().1
    }

    fn name_and_suffix(self) -> (&'static str, &'static str) {
        match self {
            C => ("c", "c"),
            Cxx => ("c++", "cpp"),
            Cuda => ("cuda", "cu"),
            Hip => ("hip", "hip"),
            AssemblyWithCpp => ("assembler-with-cpp", "S"),
            PreprocessedC => ("cpp-output", "i"),
            PreprocessedCxx => ("c++-cpp-output", "ii"),
            PreprocessedCuda => ("cuda-cpp-output", "cui"),
            PreprocessedHip => ("hip-cpp-output", "hipi"),
            Assembly => ("assembler", "s"),
            Bitcode => ("ir", "bc"),
            TextIr => ("ir", "ll"),
            LtoBitcode => ("lto-bc", "o"),
            LtoTextIr => ("lto-ir", "s"),
            Object => ("object", "o"),
            Image => ("image", "out"),
            CudaFatbin => ("cuda-fatbin", "fatbin"),
            HipFatbin => ("hip-fatbin", "hipfb"),
            Dependencies => ("dependencies", "d"),
            Nothing => ("none", ""),
        }
    }

    /// What the preprocessor makes of this type, if it reads it at all.
    pub fn preprocessed(self) -> Option<Self> {
        match self {
            C => Some(PreprocessedC),
            Cxx => Some(PreprocessedCxx),
            Cuda => Some(PreprocessedCuda),
            Hip => Some(PreprocessedHip),
            AssemblyWithCpp => Some(Assembly),
            _ => None,
        }
    }

    /// The phases that an input of this type goes through, up to and including `last`.
    pub fn phases(self, last: Phase) -> Vec<Phase> {
        use Phase::*;
        let all: &[Phase] = match self {
            C | Cxx | Cuda | Hip => &[Preprocess, Compile, Backend, Assemble, Link],
            AssemblyWithCpp => &[Preprocess, Assemble, Link],
            Assembly => &[Assemble, Link],
            Object => &[Link],
            _ => &[Compile, Backend, Assemble, Link],
        };
        all.iter().copied().filter(|&phase| phase <= last).collect()
    }

    pub fn is_cuda(self) -> bool {
        matches!(self, Cuda | PreprocessedCuda)
    }

    pub fn is_hip(self) -> bool {
        matches!(self, Hip | PreprocessedHip)
    }

    /// The type that `-x name` selects, if offcc plans it.
    pub(crate) fn named(name: &OsStr) -> Option<Self> {
        let sources = [C, Cxx, Cuda, Hip, AssemblyWithCpp];
        let mut known =
            sources.into_iter().chain(sources.into_iter().filter_map(Self::preprocessed));
        match name.to_str()? {
            "cu" => Some(Cuda),
            "ir" => Some(TextIr),
            name => known.find(|known| known.name() == name),
        }
    }

    /// The type that a file's name implies, if offcc plans it. Unknown files go to the linker.
    pub(crate) fn of_file(path: &OsStr, as_cxx: bool) -> Option<Self> {
        Some(match &*extension(path) {
            "c" if as_cxx => Cxx,
            "i" if as_cxx => PreprocessedCxx,
            "c" => C,
            "i" => PreprocessedC,
            "C" | "cc" | "CC" | "cp" | "cpp" | "CPP" | "cxx" | "CXX" | "c++" | "C++" => Cxx,
            "ii" => PreprocessedCxx,
            "cu" => Cuda,
            "cui" => PreprocessedCuda,
            "hip" => Hip,
            "hipi" => PreprocessedHip,
            "S" => AssemblyWithCpp,
            "s" | "asm" => Assembly,
            "bc" => Bitcode,
            "ll" => TextIr,
            other if UNPLANNED_EXTENSIONS.split(' ').any(|known| known == other) => return None,
            _ => Object,
        })
    }

    /// Whether Clang would take a file of this name for source code in any language.
    pub fn is_source_name(path: &OsStr) -> bool {
        Self::of_file(path, false) != Some(Object)
    }
}

/// What follows the last dot, which for Clang includes the `cu` of a file named `.cu`.
fn extension(path: &OsStr) -> String {
    path.to_string_lossy().rsplit_once('.').map(|(_, tail)| tail.to_owned()).unwrap_or_default()
}
