// Names the GPU that the checks will run on, or fails. It has no device code of its own.

#include "check.h"

int main() {
  cudaDeviceProp gpu;
  int driver;
  CUDA(cudaGetDeviceProperties(&gpu, 0));
  CUDA(cudaDriverGetVersion(&driver));
  std::printf("%s (sm_%d%d), driver for CUDA %d.%d\n", gpu.name, gpu.major, gpu.minor,
              driver / 1000, driver % 1000 / 10);
}
