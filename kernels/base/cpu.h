/* What this processor can do. Nothing else in Feedline asks the processor. */
#pragma once

enum {
    FL_CPU_AVX2 = 1 << 0,   /* with F16C, FMA and BMI2 */
    FL_CPU_AVX512 = 1 << 1, /* with BW and VBMI */
    FL_CPU_NEON = 1 << 2,   /* of Armv8.0, which every aarch64 processor has */
};

/* The FL_CPU_ flags of this processor. Cheap, and any thread may call. */
unsigned fl_cpu_features(void);
