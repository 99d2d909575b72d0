//! The command lines of large projects, on a small source. offcc must plan each.

use crate::project::{Project, releases};

/// `torch.utils.cpp_extension`, as its ninja file runs `PYTORCH_NVCC`.
const PYTORCH: &str = r#"--generate-dependencies-with-compile --dependency-output out.o.d
    -DTORCH_EXTENSION_NAME=extension -DTORCH_API_INCLUDE_EXTENSION_H -isystem include -c -c a.cu -o out.o
    -D__CUDA_NO_HALF_OPERATORS__ -D__CUDA_NO_HALF_CONVERSIONS__ --expt-relaxed-constexpr
    --compiler-options "'-fPIC'" '-DPYBIND11_COMPILER_TYPE="_gcc"'
    -gencode=arch=compute_80,code=compute_80 -gencode=arch=compute_80,code=sm_80 -std=c++20"#;
/// What extensions such as flash-attention add.
const EXTENSION: &str = "-O3 --threads 4 --use_fast_math -lineinfo -U__CUDA_NO_HALF_OPERATORS__
    --expt-extended-lambda --ptxas-options=-O3,--register-usage-level=10 -Xfatbin -compress-all";
/// ggml, by way of CMake.
const GGML: &str = r#"-forward-unknown-to-host-compiler -DGGML_SHARED -O3 -DNDEBUG -std=c++17
    "--generate-code=arch=compute_75,code=[compute_75]" "--generate-code=arch=compute_120a,code=[sm_120a]"
    -Xcompiler=-fPIC -use_fast_math -extended-lambda -compress-mode=size
    -Xcompiler "-Wmissing-declarations -Wmissing-noreturn -Wall -Wextra -Wpedantic -Wno-pedantic"
    -MD -MT out.o -MF out.o.d -x cu -c a.cu -o out.o"#;

#[test]
fn pytorch_and_ggml() {
    for (case, line) in [PYTORCH, &format!("{PYTORCH} {EXTENSION}"), GGML].iter().enumerate() {
        for nvcc in releases(case) {
            let project = Project::new(nvcc);
            project.edit("a.cu", "void launch(", "void launch(int *x);\nvoid launch(");
            project.edit("a.cu", "__global__", "static __global__");
            project.check(line);
        }
    }
}
