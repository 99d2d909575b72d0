// Ends the program with a message when a CUDA call fails or a value is wrong.

#pragma once

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>

#define CUDA(call) check_call(call, #call, __FILE__, __LINE__)
#define EXPECT(actual, expected) check_value(actual, expected, #actual, __FILE__, __LINE__)
#define FINISH_KERNEL() (CUDA(cudaGetLastError()), CUDA(cudaDeviceSynchronize()))

inline void check_call(cudaError_t error, const char *call, const char *file, int line) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "%s:%d: %s: %s\n", file, line, call, cudaGetErrorString(error));
  std::exit(1);
}

inline void check_value(long actual, long expected, const char *what, const char *file, int line) {
  if (actual == expected) return;
  std::fprintf(stderr, "%s:%d: %s is %ld, not %ld\n", file, line, what, actual, expected);
  std::exit(1);
}
