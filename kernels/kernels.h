/* The kernels that have more than one implementation. Plain C defines each answer; the others
 * give the same bytes faster. */
#pragma once

enum { FL_CPU_AVX2 = 1 << 0 };

typedef struct fl_kernels fl_kernels;

/* The FL_CPU_ features of this processor. */
unsigned fl_cpu_features(void);

/* The fastest kernels that need no more than `features`; 0 gives plain C. */
const fl_kernels *fl_kernels_for(unsigned features);
