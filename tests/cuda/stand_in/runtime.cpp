#include "cuda_runtime.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>

using clock_type = std::chrono::steady_clock;

struct CUstream_st {
    int device;
    std::deque<std::function<void()>> work;
};

struct CUevent_st {
    int device;
    cudaStream_t stream; /* in which it is pending, or NULL */
    bool recorded, queried;
    clock_type::time_point time;
};

dim3 gridDim, blockDim, blockIdx, threadIdx;

namespace
{

struct allocation {
    int device;
    size_t size;
};

std::mutex lock; /* over all below, and all work */
std::map<char *, allocation> device_memory, pinned_memory;
cudaError_t ruined;
bool hung;
thread_local int current_device;

int device_count()
{
    const char *count = getenv("STAND_IN_DEVICES");
    return count ? atoi(count) : 2;
}

cudaError_t injected_fault(const char *call)
{
    static int calls;
    const char *fault = getenv("STAND_IN_FAULT");
    char name[64];
    int nth, code;
    if (!fault || sscanf(fault, "%63[^:]:%d:%d", name, &nth, &code) != 3 || strcmp(name, call) != 0)
        return cudaSuccess;
    calls++;
    if (calls == nth && code == cudaErrorIllegalAddress)
        ruined = cudaErrorIllegalAddress;
    hung |= calls == nth && code == cudaErrorNotReady;
    return calls == nth || (calls > nth && code == cudaErrorNotReady) ? cudaError_t(code)
                                                                      : cudaSuccess;
}

cudaError_t begin_call(const char *call)
{
    static const char *path = getenv("STAND_IN_TRACE");
    static FILE *trace = path ? fopen(path, "we") : nullptr;
    if (trace)
        dprintf(fileno(trace), "%s\n", call);
    return ruined ? ruined : injected_fault(call);
}

#define ENTER_AS(call)                        \
    std::lock_guard<std::mutex> guard(lock);  \
    if (cudaError_t fault = begin_call(call)) \
    return fault
#define ENTER() ENTER_AS(__func__)

void wait_for_device(const char *call)
{
    if (hung) {
        fprintf(stderr, "%s would wait for ever\n", call);
        abort();
    }
}

size_t whole_pages(size_t size)
{
    size_t page = getpagesize();
    return (size + page - 1) / page * page;
}

void protect_device(int device, int protection)
{
    for (auto &[data, about] : device_memory)
        if (about.device == device)
            mprotect(data, whole_pages(about.size), protection);
}

bool lies_on_device(const void *start, size_t size)
{
    auto next = device_memory.upper_bound((char *)start);
    if (next == device_memory.begin())
        return false;
    auto &[data, about] = *--next;
    return about.device == current_device && (const char *)start + size <= data + about.size;
}

/* Runs the stream until the event has happened, or to its end. */
void run(cudaStream_t stream, cudaEvent_t until = nullptr)
{
    protect_device(stream->device, PROT_READ | PROT_WRITE);
    for (; !stream->work.empty() && (!until || until->stream); stream->work.pop_front())
        stream->work.front()();
    protect_device(stream->device, PROT_NONE);
}

/* There is no default stream, since using it would stall the others. */
cudaError_t enqueue(cudaStream_t stream, std::function<void()> work)
{
    if (!stream || stream->device != current_device)
        return cudaErrorInvalidResourceHandle;
    stream->work.push_back(std::move(work));
    return cudaSuccess;
}

template <typename Visit> void for_each_index(dim3 &index, dim3 count, Visit visit)
{
    for (index.z = 0; index.z < count.z; index.z++)
        for (index.y = 0; index.y < count.y; index.y++)
            for (index.x = 0; index.x < count.x; index.x++)
                visit();
}

bool within(dim3 size, dim3 most)
{
    return std::min({size.x, size.y, size.z}) >= 1 && size.x <= most.x && size.y <= most.y &&
           size.z <= most.z;
}

} // namespace

const char *cudaGetErrorString(cudaError_t error)
{
    return error == cudaErrorMemoryAllocation ? "out of memory" : "an error of the stand-in";
}

cudaError_t cudaDriverGetVersion(int *version)
{
    ENTER();
    *version = 12040; /* asked only after a fault has called it too old */
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    ENTER();
    *count = device_count();
    return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaSetDevice(int device)
{
    ENTER();
    if (device < 0 || device >= device_count())
        return cudaErrorInvalidDevice;
    current_device = device;
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **data, size_t size)
{
    enum { GARBAGE = 0xa5, MOST_GARBAGE = 16 << 20 };
    ENTER();
    size_t pages = whole_pages(size);
    char *start = (char *)mmap(nullptr, pages + getpagesize(), PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return cudaErrorMemoryAllocation;
    memset(start, GARBAGE, std::min<size_t>(size, MOST_GARBAGE));
    ASAN_POISON_MEMORY_REGION(start + size, pages - size);
    mprotect(start, pages + getpagesize(), PROT_NONE);
    device_memory[start] = {current_device, size};
    *data = start;
    return cudaSuccess;
}

cudaError_t cudaFree(void *data)
{
    ENTER();
    wait_for_device(__func__);
    auto found = device_memory.find((char *)data);
    if (found == device_memory.end())
        return data ? cudaErrorInvalidValue : cudaSuccess;
    size_t size = found->second.size;
    ASAN_UNPOISON_MEMORY_REGION((char *)data + size, whole_pages(size) - size);
    munmap(data, whole_pages(size) + getpagesize());
    device_memory.erase(found);
    return cudaSuccess;
}

cudaError_t cudaMallocHost(void **data, size_t size)
{
    ENTER();
    return (*data = malloc(size)) ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFreeHost(void *data)
{
    ENTER();
    wait_for_device(__func__);
    free(data);
    return cudaSuccess;
}

cudaError_t cudaHostRegister(void *data, size_t size, unsigned)
{
    ENTER();
    bool added = pinned_memory.insert({(char *)data, {current_device, size}}).second;
    return added ? cudaSuccess : cudaErrorHostMemoryAlreadyRegistered;
}

cudaError_t cudaHostUnregister(void *data)
{
    ENTER();
    wait_for_device(__func__);
    return pinned_memory.erase((char *)data) ? cudaSuccess : cudaErrorHostMemoryNotRegistered;
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    ENTER();
    if (lies_on_device(src, size) != (kind != cudaMemcpyHostToDevice) ||
        lies_on_device(dst, size) != (kind != cudaMemcpyDeviceToHost))
        return cudaErrorInvalidValue;
    return enqueue(stream, [=] { memcpy(dst, src, size); });
}

cudaError_t cudaMemsetAsync(void *dst, int value, size_t size, cudaStream_t stream)
{
    ENTER();
    if (!lies_on_device(dst, size))
        return cudaErrorInvalidValue;
    return enqueue(stream, [=] { memset(dst, value, size); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned)
{
    ENTER();
    *stream = new CUstream_st{current_device, {}};
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    ENTER();
    run(stream);
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    ENTER();
    run(stream);
    delete stream;
    return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *event)
{
    ENTER();
    *event = new CUevent_st{current_device, nullptr, false, false, {}};
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    ENTER();
    if (event->device != current_device)
        return cudaErrorInvalidResourceHandle;
    *event = {current_device, stream, true, false, {}};
    return enqueue(stream, [event] {
        event->stream = nullptr;
        event->time = clock_type::now();
    });
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
    ENTER();
    if (event->stream && event->queried)
        run(event->stream, event);
    event->queried = true;
    return event->stream ? cudaErrorNotReady : cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end)
{
    ENTER();
    if (!start->recorded || !end->recorded)
        return cudaErrorInvalidResourceHandle;
    if (start->stream || end->stream)
        return cudaErrorNotReady;
    *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count();
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    ENTER();
    if (event->stream)
        run(event->stream, event);
    delete event;
    return cudaSuccess;
}

cudaError_t stand_in_find_kernel()
{
    ENTER_AS("cudaFuncGetAttributes");
    return cudaSuccess;
}

cudaError_t stand_in_launch(std::function<void()> thread, dim3 grid, dim3 block,
                            cudaStream_t stream)
{
    ENTER_AS("cudaLaunchKernel");
    if (!within(grid, dim3(0x7fffffff, 65535, 65535)) || !within(block, dim3(1024, 1024, 64)) ||
        block.x * block.y * block.z > 1024)
        return cudaErrorInvalidConfiguration;
    return enqueue(stream, [=] {
        gridDim = grid;
        blockDim = block;
        for_each_index(blockIdx, grid, [&] { for_each_index(threadIdx, block, std::ref(thread)); });
    });
}
