$comment:|// Remarks.\n|/* More\n   remarks. */\n$$switch:|#define SWITCH 1\n|#define SWITCH 2\n$#include "$first include:unit.h|common.h$"
#include "unguarded.h"
$host include:|#include <stddef.h>$
#pragma pop_macro("WIDTH")
#pragma omp declare target
int launches_@@ = $own variable:0|1$;
#pragma omp end declare target

int launch_@@(float *data) {
  $warning:|int unused;$
#pragma omp target map(data[0 : WIDTH])
  {
    int lane = shared::fence(launches_@@);
    $assembly:|KEEP(lane);$
    float sum = data[lane] * data[1] + $library call:expf|logf|sqrtf|tanhf$(data[2]);
    data[0] = blend(sum, data[3]) + shared::curve(sum) * $kernel:2|3|4$;
    data[1] = origin()[lane] + BONUS + step() + __COUNTER__;
  }
  return shared::host_helper() + $host code:1|2|3|400$;
}
#ifdef SWITCH
int switch_@@ = SWITCH;
#endif
// $last comment:a|b|c$
