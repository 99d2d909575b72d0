$comment:|// Remarks.\n|/* More\n   remarks. */\n$$switch:|#define SWITCH 1\n|#define SWITCH 2\n$#include "$first include:unit.h|common.h$"
#include "unguarded.h"
$host include:|#include <stddef.h>$
#pragma pop_macro("WIDTH")
__device__ int launches_@@ = $own variable:0|1$;
__constant__ float weights_@@[WIDTH];
$back-end warning:|__attribute__((warning("slow path")))$ static __attribute__((noinline)) __device__ void count() { launches_@@ += LANE; }

template <int N> __global__ void kernel_@@(float *data) {
  int lane = shared::fence(LANE);
  $assembly:|KEEP(lane);$
  float product = data[lane] * gain;
  float sum = product + $library call:expf|logf|sqrtf|tanhf$(data[N]);
  data[lane] = blend(sum, weights_@@[lane % WIDTH]) + shared::curve(sum) * $kernel:2|3|4$;
  data[N] = checked(lane) + origin()[lane] + BONUS + step() + __COUNTER__ $reads architectures:|+ ARCHITECTURES$;
  count();
}

int launch_@@(float *data) {
  $warning:|int unused;$
  kernel_@@<$instance:1|2$><<<$host code:1|2|3|400$, 32>>>(data);
  return shared::host_helper() + blend(1, 2) + $standard library:0|BESSEL(data[0])|PARSED("1")$;
}
#ifdef SWITCH
int switch_@@ = SWITCH;
#endif
// $last comment:a|b|c$
