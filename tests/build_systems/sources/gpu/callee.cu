#include "edition.h"

__attribute__((device)) int callee(int x) { return x * 3; }
