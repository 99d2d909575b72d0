# The same sources as CUDA or HIP, by -DGPU=CUDA or -DGPU=HIP. Nothing here knows of offcc.
cmake_minimum_required(VERSION 3.28)
project(gpu LANGUAGES CXX ${GPU})

set_source_files_properties(whole.cu caller.cu callee.cu PROPERTIES LANGUAGE ${GPU})
# These need none of the runtime's headers, which take a second in each pass.
set_source_files_properties(whole.cu callee.cu PROPERTIES COMPILE_OPTIONS -nogpuinc)

add_library(whole SHARED whole.cu)

add_library(callee STATIC callee.cu)
add_executable(separable main.cpp caller.cu)
target_link_libraries(separable PRIVATE callee)
target_precompile_headers(separable PRIVATE precompiled.h)
if(GPU STREQUAL CUDA)
  set_target_properties(callee separable PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
else()
  target_compile_options(callee PUBLIC $<$<COMPILE_LANGUAGE:HIP>:-fgpu-rdc>)
  target_link_options(separable PRIVATE -fgpu-rdc)
endif()
