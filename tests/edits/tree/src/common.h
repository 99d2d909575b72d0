#pragma once
#include "../include/common.h"
#undef BONUS
#define BONUS 9
