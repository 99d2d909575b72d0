#ifndef COMMON_H
#define COMMON_H
#include <runtime.h>
#include <tuning.h>
#ifdef ON_GPU
#include "device_only.h"
#else
#include "host_only.h"
#endif
#if __has_include("optional.h")
#define BONUS 2
#elif defined(SWITCH)
#define BONUS (SWITCH + 2)
$switch undone:|#undef BONUS\n#define BONUS 5\n#undef SWITCH$
#else
#define BONUS 1
#endif
$header comment:|// A note.\n|// A longer note,\n// on two lines.\n$
namespace shared {
template <class T> __host__ __device__ T blend(T a, T b) { return a * b + T($header code:1|2|3$) * PASS_SCALE; }
template <class T> __attribute__((noinline)) __device__ T curve(T x) { return x * x - TUNING / x; }
inline __device__ int fence(int x) { $header assembly:|KEEP(x);$ return x; }
inline int host_helper() { $header warning:|int unused;$ return $header host code:1|2|3$; }
}
using shared::blend;

#ifndef _OPENMP
static __device__ float gain = $device variable:1|2|3$.5f;
$variable used by host:|inline void *gain_address() { return &gain; }|void *const gain_address = &gain;$
inline __host__ __device__ int checked(int x) { $!deferred error:|if (x < 0) throw x;|x += shared::host_helper();$ return x; }
#endif
$!header error:|#error broken header|int broken = ;$

#define WIDTH 4
$macro stack:|#pragma push_macro("WIDTH")\n#undef WIDTH\n#define WIDTH 8$
inline __host__ __device__ const char *origin() { return $origin:""|__FILE__|__BASE_FILE__|__DATE__ __TIME__$; }
enum { first_count = __COUNTER__ };
#endif
