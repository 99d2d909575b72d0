// What every OpenMP file of the benchmarks' project includes, through its own header.

#pragma once

#include <omp.h>

#include "tensor.h"

struct Context {
  int device = omp_get_default_device(), limit = 1000;
  std::vector<std::string> launched;
};
