#include "kernels/base/cpu.h"

#ifdef FL_HAVE_X86
#include <cpuid.h>
#include <stdatomic.h>

static unsigned detect(void)
{
    unsigned eax, ebx, ecx, edx;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !(ecx & bit_F16C) ||
        !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !__builtin_cpu_supports("bmi2"))
        return 0;
    /* Every processor with VBMI also has BW. */
    return FL_CPU_AVX2 | (__builtin_cpu_supports("avx512vbmi") ? FL_CPU_AVX512 : 0);
}

unsigned fl_cpu_features(void)
{
    /* Operators ask on every call, and CPUID takes microseconds in a virtual machine. */
    static atomic_int known = -1;
    if (known < 0)
        known = (int)detect();
    return (unsigned)known;
}
#elif defined(FL_HAVE_ARM)
unsigned fl_cpu_features(void)
{
    return FL_CPU_NEON;
}
#else
unsigned fl_cpu_features(void)
{
    return 0;
}
#endif
