// A template-heavy file, for CUDA or HIP (-x hip): one matrix product, instantiated for many
// element types and tile shapes. Most of its compile time goes on optimising device code.

#include <cstdio>
#include <vector>

#ifdef __HIP__
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#else
#define GPU(name) cuda##name
#endif

constexpr int Threads = 8;  // A block is Threads x Threads.

// Each thread keeps Rows x Columns results in registers. Each block steps through a and b in
// slices of Depth, held in shared memory.
template <class T, int Rows, int Columns, int Depth>
__global__ void matmul(int n, const T *a, const T *b, T *c) {
  __shared__ T a_slice[Threads * Rows][Depth], b_slice[Depth][Threads * Columns];
  const int x = threadIdx.x, y = threadIdx.y;
  const int top = blockIdx.y * Threads * Rows, left = blockIdx.x * Threads * Columns;
  T sum[Rows][Columns] = {};

  for (int start = 0; start < n; start += Depth) {
    for (int i = y * Threads + x; i < Threads * Rows * Depth; i += Threads * Threads)
      a_slice[i / Depth][i % Depth] = a[(top + i / Depth) * n + start + i % Depth];
    for (int i = y * Threads + x; i < Threads * Columns * Depth; i += Threads * Threads)
      b_slice[i % Depth][i / Depth] = b[(start + i % Depth) * n + left + i / Depth];
    __syncthreads();
#pragma unroll
    for (int k = 0; k < Depth; k++)
#pragma unroll
      for (int row = 0; row < Rows; row++)
#pragma unroll
        for (int column = 0; column < Columns; column++)
          sum[row][column] += a_slice[y * Rows + row][k] * b_slice[k][x * Columns + column];
    __syncthreads();
  }
#pragma unroll
  for (int row = 0; row < Rows; row++)
#pragma unroll
    for (int column = 0; column < Columns; column++)
      c[(top + y * Rows + row) * n + left + x * Columns + column] = sum[row][column];
}

static bool failed(GPU(Error_t) error) {
  if (error != GPU(Success)) std::fprintf(stderr, "matmul: %s\n", GPU(GetErrorString)(error));
  return error != GPU(Success);
}

// Squares a matrix of small whole numbers, which every type holds exactly.
template <class T>
bool squares(void (*kernel)(int, const T *, const T *, T *), int rows, int columns) {
  const int n = 128, bytes = n * n * sizeof(T);
  std::vector<T> a(n * n), c(n * n);
  for (int i = 0; i < n * n; i++) a[i] = i % 7;

  T *memory;
  if (failed(GPU(Malloc)(&memory, 2 * bytes)) ||
      failed(GPU(Memcpy)(memory, a.data(), bytes, GPU(MemcpyHostToDevice))))
    return false;
  dim3 blocks(n / (Threads * columns), n / (Threads * rows));
  kernel<<<blocks, dim3(Threads, Threads)>>>(n, memory, memory, memory + n * n);
  if (failed(GPU(GetLastError)()) ||
      failed(GPU(Memcpy)(c.data(), memory + n * n, bytes, GPU(MemcpyDeviceToHost))) ||
      failed(GPU(Free)(memory)))
    return false;

  for (int i = 0; i < n * n; i++) {
    T expected = 0;
    for (int k = 0; k < n; k++) expected += a[i / n * n + k] * a[k * n + i % n];
    if (c[i] != expected) return false;
  }
  return true;
}

template <class T, int Rows, int... Columns>
bool check_widths() {
  return (squares(matmul<T, Rows, Columns, 16>, Rows, Columns) && ...);
}

template <class T>
bool check_tiles() {
  return check_widths<T, 2, 2, 4, 8>() && check_widths<T, 4, 2, 4, 8>();
}

int main() {
  bool right = check_tiles<float>() && check_tiles<double>() && check_tiles<int>();
  std::printf("matmul: %s\n", right ? "every product right" : "failed");
  return !right;
}
