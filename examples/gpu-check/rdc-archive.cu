// A kernel calls a device function in an archive, and both sides share the archive's variable.

#include "check.h"
#include "library.h"

__device__ int result;

__global__ void cube_twice(int x) { result = cube(cube(x)); }

int main() {
  int value;
  cube_twice<<<1, 1>>>(2);
  FINISH_KERNEL();
  CUDA(cudaMemcpyFromSymbol(&value, result, sizeof value));
  EXPECT(value, 512);

  EXPECT(sum_of_cubes(10), 2025);
  CUDA(cudaMemcpyFromSymbol(&value, cube_calls, sizeof value));
  EXPECT(value, 12);
}
