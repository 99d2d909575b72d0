//! Makes random edits, and after each compares offcc's warm build with nvcc's clean one.
//!
//! `OFFCC_TEST_SEED` and `OFFCC_TEST_STEPS` choose another run than the tier's own.

use std::collections::BTreeSet;
use std::env;

use fastrand::Rng;
use offcc_testkit::{Tier, nvcc_12, nvcc_13};

use crate::project::Project;

/// `$a|b$` is a spot that an edit switches between `a` and `b`. The last is the command line.
const TEMPLATES: [(&str, &str); 3] = [
    (
        "a.cu",
        r#"$|// A remark.
|/* More
remarks. */
$#include "common.h"
$|void first() {}|int first_variable;|#ifndef __CUDA_ARCH__
void only_for_the_host() {}
#endif$
namespace { __device__ int hidden = $1|2$; }
__constant__ float weights[$4|8$];
template <int N> __global__ void $|__launch_bounds__(64)|__launch_bounds__(64, 2)|__maxnreg__(32)$
kernel($|const __grid_constant__$ Pair pair, float *$|__restrict__$ data) {
  $|int unused;$
  $|#pragma unroll|#pragma unroll 1|#pragma unroll 2$
  for (int i = 0; i < $3|8$; i++) data[i] = blend(data[i + N], weights[i % 4]) * $2|3|pair.a$;$|

$
  if (data[9] > hidden) $|[[likely]]|[[unlikely]]$ { data[1] = $0|__LINE__|ARCHITECTURE$; }
  $|asm volatile("membar.gl;");$
}
int launch(float *data) {
  $|int unused;$
  kernel<$1|2$><<<$1|2|300$, 32>>>(Pair{}, data);
  return blend(1, 2) + $0|1|__LINE__|__builtin_LINE()|sizeof(R"(a

b)")$;
}
$|||||||int broken = ;$
// $a|b$
"#,
    ),
    (
        "common.h",
        "#pragma once\n$|// A note.\n$#ifdef __CUDA_ARCH__\n#define ARCHITECTURE __CUDA_ARCH__ $|+ 1$
#else\n#define ARCHITECTURE $0|1$\n#endif\nstruct Pair { $int|long$ a, b; };
template <class T> $|__noinline__$ __host__ __device__ T blend(T a, T b) { return a * b + $1|2$; }
$|#warning noted$\n",
    ),
    (
        "flags",
        "$|-O2$ $|--use_fast_math|-fmad=false$ $|||-lineinfo|-g|-G$ $|-rdc=true$ $|-MD|-MMD$ \
         $-arch=sm_80|-arch=sm_90|-arch=compute_80 -code=sm_80,sm_86|-gencode arch=compute_80,code=sm_80 \
         -gencode arch=compute_90,code=sm_90$",
    ),
];

fn setting(name: &str) -> Option<u64> {
    env::var(name).ok().map(|text| text.parse().expect(name))
}

#[test]
fn warm_builds_equal_clean_builds() {
    let seed = setting("OFFCC_TEST_SEED").unwrap_or(0);
    let steps = setting("OFFCC_TEST_STEPS").unwrap_or(Tier::current().pick(4, 60));
    let mut rng = Rng::with_seed(seed);
    let parts = TEMPLATES.map(|(_, text)| Vec::from_iter(text.split('$')));
    let spots = parts
        .iter()
        .enumerate()
        .flat_map(|(file, parts)| (1..parts.len()).step_by(2).map(move |part| (file, part)));
    let spots = Vec::from_iter(spots);
    let mut reused = 0;
    for nvcc in [nvcc_13(), nvcc_12()] {
        let project = Project::new(nvcc);
        let mut chosen = parts.clone().map(|parts| vec![0; parts.len()]);
        for step in 0..steps {
            let [source, header, flags] = [0, 1, 2].map(|file| {
                let choose = |(part, &choice): (&&'static str, &usize)| part.split('|').nth(choice);
                String::from_iter(parts[file].iter().zip(&chosen[file]).filter_map(choose))
            });
            project.write(TEMPLATES[0].0, &source);
            project.write(TEMPLATES[1].0, &header);
            let line = format!("-std=c++20 -c a.cu -o out.o {flags}");
            let context = format!("seed {seed}, step {step}: {line}\n{header}\n{source}");
            let (ours, theirs, work) = project.build_both(&line, &[]);
            ours.assert_same_files(&theirs, &context);
            let lines = |text: &str| BTreeSet::from_iter(text.lines().map(String::from));
            assert_eq!(lines(&ours.stderr), lines(&theirs.stderr), "{context}");
            reused += work.hits("host back end") + work.hits("ptxas");

            // An error is mended by the next edit.
            let broken = parts[0].iter().position(|part| part.contains("broken")).unwrap();
            chosen[0][broken] = 0;
            let (file, part) = spots[rng.usize(..spots.len())];
            let count = parts[file][part].split('|').count();
            chosen[file][part] = (chosen[file][part] + rng.usize(1..count)) % count;
        }
    }
    println!("seed {seed}: {reused} results reused");
    assert!(reused > 0, "no shortcut was taken, so none was tested");
}
