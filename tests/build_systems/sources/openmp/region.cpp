#ifdef ON_DEVICE
#include "device_only.h"
#define ADDED 0
#else
#include "host_only.h"
#define EDITION 0
#endif

extern "C" int edition() {
  int found = -1;
#pragma omp target map(from : found)
  found = EDITION;
  return found + ADDED;
}
