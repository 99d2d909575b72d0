#include "edition.h"

// Clang embeds device code only if the host knows of something in it.
__attribute__((device)) int variable;
