// Device and constant variables are registered with the right size, keep their initial values,
// and are the same storage for the host and for kernels.

#include "check.h"

__device__ int total = 100;
static __device__ int file_local = 1;
__constant__ int weights[4] = {1, 2, 3, 4};

// Ahead of the kernel: with -fgpu-rdc, Clang 22 gives a static variable two names, one of them
// undefined, if a kernel uses it before the host does.
static void set_factor(int factor) { CUDA(cudaMemcpyToSymbol(file_local, &factor, sizeof factor)); }

__global__ void accumulate() { atomicAdd(&total, weights[threadIdx.x] * file_local); }

static int total_after_a_launch() {
  accumulate<<<1, 4>>>();
  FINISH_KERNEL();
  int value;
  CUDA(cudaMemcpyFromSymbol(&value, total, sizeof value));
  return value;
}

int main() {
  size_t size;
  CUDA(cudaGetSymbolSize(&size, weights));
  EXPECT(size, sizeof weights);
  EXPECT(total_after_a_launch(), 110);

  const int new_weights[4] = {10, 20, 30, 40};
  CUDA(cudaMemcpyToSymbol(weights, new_weights, sizeof new_weights));
  set_factor(3);
  EXPECT(total_after_a_launch(), 410);
}
