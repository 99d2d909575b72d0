#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif

__device__ int callee(int x);

__global__ void caller(int *x) { *x = callee(*x); }

int launch() {
  caller<<<1, 1>>>(nullptr);
  return 0;
}
