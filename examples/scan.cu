// Thrust: the running sums of the odd numbers are the squares. Most of its compile time goes on
// parsing and instantiating library templates.

#include <thrust/device_vector.h>
#include <thrust/scan.h>
#include <thrust/sequence.h>

#include <cstdio>
#include <exception>
#include <vector>

int main() try {
  const int n = 1 << 15;
  thrust::device_vector<int> on_device(n);
  thrust::sequence(on_device.begin(), on_device.end(), 1, 2);
  thrust::inclusive_scan(on_device.begin(), on_device.end(), on_device.begin());

  std::vector<int> sums(n);
  thrust::copy(on_device.begin(), on_device.end(), sums.begin());
  int wrong = 0;
  for (int i = 0; i < n; i++) wrong += sums[i] != (i + 1) * (i + 1);
  std::printf("scan: %d of %d values wrong\n", wrong, n);
  return wrong != 0;
} catch (const std::exception &error) {
  std::fprintf(stderr, "scan: %s\n", error.what());
  return 1;
}
