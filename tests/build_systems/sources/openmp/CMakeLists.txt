cmake_minimum_required(VERSION 3.28)
project(openmp LANGUAGES CXX)

find_package(OpenMP REQUIRED)
link_libraries(OpenMP::OpenMP_CXX)
add_compile_options(-fopenmp-targets=x86_64-pc-linux-gnu "SHELL:-Xarch_device -DON_DEVICE")
add_link_options(-fopenmp -fopenmp-targets=x86_64-pc-linux-gnu)

add_library(region STATIC region.cpp)
target_precompile_headers(region PRIVATE <cstddef>)
add_executable(app main.cpp)
target_link_libraries(app PRIVATE region)
