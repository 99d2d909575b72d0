// An archive member that only device code refers to.

#include "library.h"

__device__ int cube_calls;

__device__ int cube(int x) {
  atomicAdd(&cube_calls, 1);
  return x * x * x;
}
