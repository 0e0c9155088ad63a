/* Streams, events and launches. */
#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <numeric>
#include <random>
#include <set>

#include "internal.h"

using namespace stand_in;

struct CUstream_st {
    int device;
    bool is_early;
    std::deque<std::function<void()>> work;
};

/* One recording of an event. A stream that waits for it is not affected by a later one. */
struct recording {
    cudaStream_t stream; /* in which it is pending, or NULL */
    bool queried;
    std::chrono::steady_clock::time_point time;
};

struct CUevent_st {
    int device;
    bool is_timed;
    std::shared_ptr<recording> latest;
};

dim3 gridDim, blockDim, blockIdx, threadIdx;

namespace
{

/* Never destroyed, as threads may call while the program exits. */
std::set<cudaStream_t> &streams = *new std::set<cudaStream_t>;
auto &loaded_kernels = *new std::set<std::pair<int, const void *>>; /* by device */
std::mt19937 chance;
int open_barrier, barriers_reached; /* by the running thread */

/* CUDA names the default stream by 0, and by 1 and 2 for its two meanings. */
bool is_default(cudaStream_t stream)
{
    return (uintptr_t)stream <= 2;
}

cudaStream_t new_stream()
{
    return *streams.insert(new CUstream_st{current_device, chance() % 2 == 0}).first;
}

/* NULL unless it is a stream of the current device. */
cudaStream_t resolve(cudaStream_t stream)
{
    static cudaStream_t defaults[MAX_DEVICES];
    if (!is_default(stream))
        return streams.count(stream) && stream->device == current_device ? stream : nullptr;
    if (!defaults[current_device])
        defaults[current_device] = new_stream();
    return defaults[current_device];
}

/* Runs the stream until the recording has happened, or to its end. */
void run(cudaStream_t stream, const recording *until = nullptr)
{
    if (stream->work.empty() || has_hung(stream->device) || is_ruined(stream->device))
        return;
    opened_device opened(stream->device);
    for (; !stream->work.empty() && (!until || until->stream); stream->work.pop_front())
        stream->work.front()();
}

void choose_timing(cudaStream_t stream)
{
    stream->is_early = chance() % 2 == 0;
}

bool runs_early(cudaStream_t stream)
{
    const char *timing = getenv("STAND_IN_TIMING");
    return timing ? strcmp(timing, "early") == 0 : stream->is_early;
}

void refuse_to_hang(int device, const char *call)
{
    if (has_hung(device))
        die("%s would wait for ever", call);
}

/* Visits each index once, from a random start and in steps of a random length. */
struct shuffle {
    dim3 size;
    uint64_t count, step, at;

    explicit shuffle(dim3 of) : size(of), count(uint64_t(of.x) * of.y * of.z), at(chance() % count)
    {
        for (step = chance() % count; std::gcd(step, count) != 1;)
            step++;
    }

    dim3 next()
    {
        at += step;
        at -= at >= count ? count : 0;
        if (count == size.x)
            return dim3(at, 0, 0);
        return dim3(at % size.x, at / size.x % size.y, at / size.x / size.y);
    }
};

/* As much as every GPU takes. */
struct launch_arguments {
    alignas(16) char bytes[4096];
};

/* The arguments come by value, which puts them on the kernel's stack. */
__attribute__((noinline)) void run_kernel(stand_in_thread *thread, launch_arguments arguments,
                                          dim3 grid, dim3 block)
{
    gridDim = grid;
    blockDim = block;
    shuffle blocks(grid), threads(block);
    set_kernel_stack(&arguments + 1);
    for (uint64_t b = 0; b < blocks.count; b++) {
        blockIdx = blocks.next();
        memset(__start_stand_in_shared, GARBAGE, __stop_stand_in_shared - __start_stand_in_shared);
        open_barrier = 0;
        do {
            for (uint64_t t = 0; t < threads.count; t++) {
                threadIdx = threads.next();
                barriers_reached = 0;
                thread(&arguments);
            }
        } while (++open_barrier < barriers_reached);
    }
    set_kernel_stack(nullptr);
}

bool within(dim3 size, dim3 most)
{
    return std::min({size.x, size.y, size.z}) >= 1 && size.x <= most.x && size.y <= most.y &&
           size.z <= most.z;
}

cudaError_t create_event(cudaEvent_t *event, unsigned flags)
{
    *event = new CUevent_st{current_device, !(flags & cudaEventDisableTiming), nullptr};
    return cudaSuccess;
}

} // namespace

cudaError_t stand_in::enqueue(cudaStream_t stream, std::function<void()> work)
{
    if (!(stream = resolve(stream)))
        return cudaErrorInvalidResourceHandle;
    stream->work.push_back(std::move(work));
    if (runs_early(stream))
        run(stream);
    return cudaSuccess;
}

void stand_in::wait_for_stream(cudaStream_t stream, const char *call)
{
    stream = is_default(stream) ? resolve(stream) : stream;
    refuse_to_hang(stream->device, call);
    run(stream);
    choose_timing(stream);
}

void stand_in::run_device(int device)
{
    for (cudaStream_t stream : streams)
        if (stream->device == device)
            run(stream);
}

void stand_in::wait_for_device(int device, const char *call)
{
    refuse_to_hang(device, call);
    run_device(device);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned)
{
    ENTER(SAFE);
    *stream = new_stream();
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned)
{
    ENTER(SAFE);
    return enqueue(stream, [awaited = event->latest] {
        if (awaited && awaited->stream)
            run(awaited->stream, awaited.get());
    });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    ENTER(UNSAFE);
    wait_for_stream(stream, __func__);
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    ENTER(SAFE);
    if (!streams.count(stream))
        return cudaErrorInvalidResourceHandle;
    run(stream);
    if (stream->work.empty()) { /* or else its events still point to it */
        streams.erase(stream);
        delete stream;
    }
    return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *event)
{
    ENTER(SAFE);
    return create_event(event, 0);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    ENTER(SAFE);
    return create_event(event, flags);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    ENTER(SAFE);
    if (event->device != current_device || !resolve(stream))
        return cudaErrorInvalidResourceHandle;
    event->latest = std::make_shared<recording>(recording{resolve(stream)});
    return enqueue(stream, [made = event->latest] {
        made->stream = nullptr;
        made->time = std::chrono::steady_clock::now();
    });
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
    ENTER(UNSAFE);
    recording *latest = event->latest.get();
    if (!latest)
        return cudaSuccess;
    if (latest->stream && latest->queried)
        run(latest->stream, latest);
    latest->queried = true;
    if (latest->stream || has_hung(event->device))
        return cudaErrorNotReady;
    for (cudaStream_t stream : streams)
        if (stream->work.empty())
            choose_timing(stream);
    return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end)
{
    ENTER(SAFE);
    if (!start->latest || !end->latest || !start->is_timed || !end->is_timed)
        return cudaErrorInvalidResourceHandle;
    if (start->latest->stream || end->latest->stream)
        return cudaErrorNotReady;
    auto elapsed = end->latest->time - start->latest->time;
    *milliseconds = std::chrono::duration<float, std::milli>(elapsed).count();
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    ENTER(SAFE);
    delete event;
    return cudaSuccess;
}

bool stand_in_reach_barrier()
{
    return barriers_reached++ == open_barrier;
}

cudaError_t stand_in_load(const void *kernel)
{
    ENTER_AS("cudaFuncGetAttributes", SAFE);
    loaded_kernels.insert({current_device, kernel});
    return cudaSuccess;
}

cudaError_t stand_in_launch(const void *kernel, stand_in_thread *thread, const void *call,
                            size_t call_size, dim3 grid, dim3 block, cudaStream_t stream)
{
    ENTER_AS("cudaLaunchKernel", SAFE);
    if (loaded_kernels.insert({current_device, kernel}).second)
        trace("lazyLoad");
    if (!within(grid, dim3(0x7fffffff, 65535, 65535)) || !within(block, dim3(1024, 1024, 64)) ||
        block.x * block.y * block.z > 1024)
        return cudaErrorInvalidConfiguration;
    if (is_default(stream))
        return cudaErrorInvalidResourceHandle;
    launch_arguments arguments;
    if (call_size > sizeof arguments)
        return cudaErrorInvalidValue;
    memcpy(&arguments, call, call_size);
    return enqueue(stream, [=] { run_kernel(thread, arguments, grid, block); });
}
