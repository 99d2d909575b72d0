// A light HIP file: counts bytes in shared memory, then adds up the blocks' counts.

#include <hip/hip_runtime.h>

#include <cstdio>
#include <vector>

constexpr int Bins = 256;  // Also the threads in a block.

__global__ void histogram(int n, const unsigned char *bytes, unsigned *counts) {
  __shared__ unsigned partial[Bins];
  partial[threadIdx.x] = 0;
  __syncthreads();
  for (int i = blockIdx.x * Bins + threadIdx.x; i < n; i += gridDim.x * Bins)
    atomicAdd(&partial[bytes[i]], 1u);
  __syncthreads();
  atomicAdd(&counts[threadIdx.x], partial[threadIdx.x]);
}

static bool failed(hipError_t error) {
  if (error != hipSuccess) std::fprintf(stderr, "histogram: %s\n", hipGetErrorString(error));
  return error != hipSuccess;
}

int main() {
  const int n = 1 << 20;
  std::vector<unsigned char> bytes(n);
  unsigned expected[Bins] = {}, counts[Bins];
  for (int i = 0; i < n; i++) expected[bytes[i] = i % 251 * (i % 5)]++;

  unsigned char *device_bytes;
  unsigned *device_counts;
  if (failed(hipMalloc(&device_bytes, n)) || failed(hipMalloc(&device_counts, sizeof counts)) ||
      failed(hipMemcpy(device_bytes, bytes.data(), n, hipMemcpyHostToDevice)) ||
      failed(hipMemset(device_counts, 0, sizeof counts)))
    return 1;
  histogram<<<64, Bins>>>(n, device_bytes, device_counts);
  if (failed(hipGetLastError()) ||
      failed(hipMemcpy(counts, device_counts, sizeof counts, hipMemcpyDeviceToHost)))
    return 1;

  int wrong = 0;
  for (int bin = 0; bin < Bins; bin++) wrong += counts[bin] != expected[bin];
  std::printf("histogram: %d of %d bins wrong\n", wrong, Bins);
  return wrong != 0;
}
