// The host's side of the benchmarks' project, shared by all three languages.

#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

enum class Element { Float, Half };

struct Tensor {
  std::string name;
  Element element = Element::Float;
  std::array<int64_t, 2> shape = {};
  void *data = nullptr;

  int64_t rows() const { return shape[0]; }
  int64_t columns() const { return shape[1]; }
  int64_t size() const { return rows() * columns(); }
  template <class T>
  T *as() const { return static_cast<T *>(data); }
};

// As in most projects, a header raises a warning: `verbose` is unused.
inline std::string describe(const Tensor &tensor, bool verbose = false) { return tensor.name; }

[[noreturn]] inline void fail(const char *file, int line, const char *message) {
  std::fprintf(stderr, "%s:%d: %s\n", file, line, message);
  std::abort();
}

#define REQUIRE(condition) ((condition) ? void() : fail(__FILE__, __LINE__, #condition))
