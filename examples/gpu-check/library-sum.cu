// An archive member with a kernel, which calls into another member.

#include "check.h"
#include "library.h"

static __global__ void add_cubes(int *sum) { atomicAdd(sum, cube(threadIdx.x)); }

int sum_of_cubes(int n) {
  int sum, *on_device;
  CUDA(cudaMalloc(&on_device, sizeof sum));
  CUDA(cudaMemset(on_device, 0, sizeof sum));
  add_cubes<<<1, n>>>(on_device);
  FINISH_KERNEL();
  CUDA(cudaMemcpy(&sum, on_device, sizeof sum, cudaMemcpyDeviceToHost));
  return sum;
}
