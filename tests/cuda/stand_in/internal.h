/* What the stand-in's files share. One lock guards all of it, and is held while work runs. */
#pragma once

#include <cstdint>
#include <functional>
#include <mutex>

#include "cuda_runtime.h"

/* The linker's bounds of the kernels' shared memory. */
extern "C" char __start_stand_in_shared[], __stop_stand_in_shared[];

namespace stand_in
{

/* runtime.cpp */

enum { MAX_DEVICES = 16, GARBAGE = 0xa5 };

/* An unsafe call is one that CUDA forbids while a graph is captured. */
enum call_kind { SAFE, UNSAFE };

extern std::mutex lock;
extern thread_local int current_device;

long setting(const char *name, long usual);
[[noreturn]] void die(const char *format, ...) __attribute__((format(printf, 1, 2)));
void trace(const char *call);
cudaError_t begin_call(const char *call, call_kind kind);
bool has_hung(int device);
bool is_ruined(int device);

#define ENTER_AS(call, kind)                                  \
    std::lock_guard<std::mutex> guard(stand_in::lock);        \
    if (cudaError_t fault = stand_in::begin_call(call, kind)) \
    return fault
#define ENTER(kind) ENTER_AS(__func__, kind)

/* memory.cpp */

/* All device memory lies in one range of addresses. For each of its lines, `gaps` has the number of
 * bytes at the end that are a gap. */
constexpr size_t ARENA_BYTES = size_t(16) << 30, LINE = 64;
extern char *arena;
extern uint8_t *gaps;

/* Opens a device's memory to the host while its work runs. These may nest. */
struct opened_device {
    int device;
    explicit opened_device(int number);
    ~opened_device();
};

/* streams.cpp */

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);
void wait_for_stream(cudaStream_t stream, const char *call);
void wait_for_device(int device, const char *call);
void run_device(int device);

/* accesses.cpp */

/* The top of the running kernel's stack, which holds its arguments. NULL between kernels. */
void set_kernel_stack(const void *top);

} // namespace stand_in
