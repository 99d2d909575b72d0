#pragma once
#include "common.h"
constexpr int tile = $own header:16|32$;
