# A project with nvcc's own flags. Nothing here knows of offcc.
cmake_minimum_required(VERSION 3.28)
project(kernels LANGUAGES CUDA)

add_compile_options(--use_fast_math --extended-lambda -Xcompiler=-Wall,-Wextra)
add_executable(separable main.cu callee.cu)
set_target_properties(separable PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
