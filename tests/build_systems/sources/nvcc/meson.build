project('kernels', 'cuda')
static_library('whole', 'callee.cu', cuda_args: '-arch=sm_80')
