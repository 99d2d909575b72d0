#include <stdio.h>

extern "C" int edition();

int main() { printf("edition %d\n", edition()); }
