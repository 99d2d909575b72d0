// Ordinary, static and template kernels are each found and run.

#include "check.h"

__global__ void fill(int *values) { values[threadIdx.x] = threadIdx.x; }

static __global__ void add(int *values, int amount) { values[threadIdx.x] += amount; }

template <int Factor>
__global__ void scale(int *values) {
  values[threadIdx.x] *= Factor;
}

int main() {
  const int n = 256;
  int values[n], *on_device;
  CUDA(cudaMalloc(&on_device, sizeof values));
  fill<<<1, n>>>(on_device);
  scale<3><<<1, n>>>(on_device);
  add<<<1, n>>>(on_device, 7);
  scale<5><<<1, n>>>(on_device);
  FINISH_KERNEL();
  CUDA(cudaMemcpy(values, on_device, sizeof values, cudaMemcpyDeviceToHost));
  for (int i = 0; i < n; i++) EXPECT(values[i], (i * 3 + 7) * 5);
}
