// What every light CUDA or HIP file of the benchmarks' project includes, through its own header.

#pragma once

#ifdef __HIP__
#include <hip/hip_runtime.h>
using Half = _Float16;  // ROCm 5.2's hip_fp16.h does not compile with Clang 22.
#define GPU(name) hip##name
#define SHUFFLE_XOR(value, mask) __shfl_xor(value, mask, Lanes)
#else
#include <cuda_runtime.h>
#include <cuda_fp16.h>
using Half = __half;
#define GPU(name) cuda##name
#define SHUFFLE_XOR(value, mask) __shfl_xor_sync(~0u, value, mask, Lanes)
#endif

#include "tensor.h"

constexpr int Lanes = 32, BlockSize = 256;

#define CHECK(call)                                                                       \
  do {                                                                                    \
    GPU(Error_t) error = call;                                                            \
    if (error != GPU(Success)) fail(__FILE__, __LINE__, GPU(GetErrorString)(error));      \
  } while (false)

struct Context {
  int device = 0, limit = 1000;
  GPU(Stream_t) stream = nullptr;
  std::vector<std::string> launched;
};

static __device__ __forceinline__ float sum_over_lanes(float value) {
#pragma unroll
  for (int mask = Lanes / 2; mask > 0; mask /= 2) value += SHUFFLE_XOR(value, mask);
  return value;
}

inline unsigned blocks_for(int64_t items) { return (items + BlockSize - 1) / BlockSize; }
