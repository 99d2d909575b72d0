// OpenMP: finds pi as the integral of 4 / (1 + x^2) on a device, which may be the host's CPU.

#include <cmath>
#include <cstdio>
#include <vector>

int main() {
  const int n = 1 << 20;
  std::vector<double> midpoints(n);
  for (int i = 0; i < n; i++) midpoints[i] = (i + 0.5) / n;

  double *x = midpoints.data(), pi = 0;
#pragma omp target teams distribute parallel for map(to : x[0 : n]) reduction(+ : pi)
  for (int i = 0; i < n; i++) {
    pi += 4 / (1 + x[i] * x[i]) / n;
    x[i] = 0;
  }

  // A device works on its own copy of x. Had the loop fallen back to the host, x would be zero.
  bool offloaded = x[0] != 0;
  std::printf("integrate: pi = %.9f, computed %s\n", pi, offloaded ? "on a device" : "in place");
  return !(offloaded && std::fabs(pi - M_PI) < 1e-9);
}
