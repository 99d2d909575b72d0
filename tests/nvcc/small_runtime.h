// Takes the place of the cuda_runtime.h that nvcc always includes, which is most of a small compile.
#include <cuda_runtime_api.h>
#include <device_launch_parameters.h>

extern "C" unsigned __cudaPushCallConfiguration(dim3, dim3, size_t = 0, CUstream_st * = 0);
extern "C" cudaError_t __cudaGetKernel(cudaKernel_t *, const void *);

inline cudaError_t __cudaLaunchKernel_helper(cudaKernel_t, dim3, dim3, void **, size_t, cudaStream_t) {
  return cudaSuccess;
}
