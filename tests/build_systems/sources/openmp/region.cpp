#ifdef ON_DEVICE
#include "device_only.h"
#else
#define EDITION 0
#endif

extern "C" int edition() {
  int found = -1;
#pragma omp target map(from : found)
  found = EDITION;
  return found;
}
