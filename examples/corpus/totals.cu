// Thrust and CUB: a kernel of our own sums each block, and Thrust keeps the running total.

#include <cub/block/block_reduce.cuh>
#include <thrust/device_vector.h>
#include <thrust/scan.h>
#include <thrust/sequence.h>

#include <cstdio>

constexpr int BlockSize = 128, Blocks = 64;

__global__ void block_sums(const int *values, int *sums) {
  using Reduce = cub::BlockReduce<int, BlockSize>;
  __shared__ Reduce::TempStorage storage;
  int value = values[blockIdx.x * BlockSize + threadIdx.x];
  const int sum = Reduce(storage).Sum(value);  // The result.
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

int main() {
  const int n = Blocks * BlockSize;
  thrust::device_vector<int> values(n), sums(Blocks);
  thrust::sequence(values.begin(), values.end(), 1);
  block_sums<<<Blocks, BlockSize>>>(values.data().get(), sums.data().get());
  thrust::inclusive_scan(sums.begin(), sums.end(), sums.begin());

  const int total = sums.back();
  std::printf("totals: the numbers up to %d add up to %d\n", n, total);
  return total != n * (n + 1) / 2;
}
