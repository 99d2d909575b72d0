// A plain C++ program whose only device code is in an archive.

#include "check.h"
#include "library.h"

int main() { EXPECT(sum_of_cubes(10), 2025); }
