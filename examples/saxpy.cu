// A light CUDA file: y = a * x + y. Nearly all of its compile time goes on CUDA's headers.

#include <cstdio>

__global__ void saxpy(int n, float a, const float *x, float *y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}

static bool failed(cudaError_t error) {
  if (error != cudaSuccess) std::fprintf(stderr, "saxpy: %s\n", cudaGetErrorString(error));
  return error != cudaSuccess;
}

int main() {
  const int n = 1 << 16;
  float *x;
  if (failed(cudaMallocManaged(&x, 2 * n * sizeof(float)))) return 1;
  float *y = x + n;
  for (int i = 0; i < n; i++) x[i] = i, y[i] = 1;

  saxpy<<<n / 256, 256>>>(n, 2, x, y);
  if (failed(cudaGetLastError()) || failed(cudaDeviceSynchronize())) return 1;

  int wrong = 0;
  for (int i = 0; i < n; i++) wrong += y[i] != 2 * i + 1;
  std::printf("saxpy: %d of %d values wrong\n", wrong, n);
  return wrong != 0;
}
