project('openmp', 'cpp')

openmp = dependency('openmp')
offload = '-fopenmp-targets=x86_64-pc-linux-gnu'
add_project_arguments(offload, '-Xarch_device', '-DON_DEVICE', language: 'cpp')
add_project_link_arguments(offload, language: 'cpp')

region = static_library('region', 'region.cpp', dependencies: openmp)
executable('app', 'main.cpp', link_with: region, dependencies: openmp)
