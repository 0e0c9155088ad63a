/* Device memory, pinned memory and copies. */
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <vector>

#include "internal.h"

using namespace stand_in;

char *stand_in::arena;
uint8_t *stand_in::gaps;

namespace
{

struct range {
    size_t size;
    int device;
    bool is_allocated; /* and not just registered */
};

using ranges = std::map<char *, range>;

/* Never destroyed, as threads may call while the program exits. */
ranges &device_memory = *new ranges, &pinned_memory = *new ranges;
int openings[MAX_DEVICES];

size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

size_t whole_pages(size_t size)
{
    return round_up(size, getpagesize());
}

char *map_zeros(void *at, size_t size, int protection)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0);
    void *start = mmap(at, size, protection, flags, -1, 0);
    if (start == MAP_FAILED)
        die("cannot map %zu bytes: %m", size);
    return (char *)start;
}

/* Private copies of one small file, so that garbage costs nothing until it is touched. */
void map_garbage(char *start, size_t size, int protection)
{
    constexpr size_t FILE_BYTES = 8 << 20;
    static const int file = [] {
        int made = memfd_create("garbage", MFD_CLOEXEC);
        std::vector<char> garbage(FILE_BYTES / 128, (char)GARBAGE);
        for (int i = 0; i < 128; i++)
            if (write(made, garbage.data(), garbage.size()) != (ssize_t)garbage.size())
                die("cannot make garbage: %m");
        return made;
    }();
    for (size_t done = 0; done < size; done += FILE_BYTES)
        if (mmap(start + done, std::min(size - done, FILE_BYTES), protection,
                 MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file, 0) == MAP_FAILED)
            die("cannot map %zu bytes: %m", size);
}

/* The first range that shares a byte with this one. */
const ranges::value_type *overlap(const ranges &all, const void *start, size_t size)
{
    auto next = all.upper_bound((char *)start);
    if (next != all.begin() && std::prev(next)->first + std::prev(next)->second.size > start)
        return &*std::prev(next);
    return next != all.end() && next->first < (const char *)start + size ? &*next : nullptr;
}

const range *holder(const ranges &all, const void *start, size_t size)
{
    const auto *found = overlap(all, start, size);
    bool holds = found && found->first <= start &&
                 size <= size_t(found->first + found->second.size - (const char *)start);
    return holds ? &found->second : nullptr;
}

bool lies_on_device(const void *start, size_t size)
{
    const range *found = holder(device_memory, start, size);
    return found && found->device == current_device;
}

/* Either all pinned or all pageable. */
bool lies_on_host(const void *start, size_t size)
{
    return !overlap(device_memory, start, size) &&
           (!overlap(pinned_memory, start, size) || holder(pinned_memory, start, size));
}

/* Leaves a page that faults on either side. */
char *find_room(size_t size)
{
    size_t page = getpagesize(), used = 0;
    char *start = arena + page;
    for (auto &[data, about] : device_memory) {
        used += about.device == current_device ? about.size : 0;
        if (data < start + whole_pages(size) + page)
            start = data + whole_pages(about.size) + page;
    }
    bool fits = used + size <= size_t(setting("STAND_IN_MEMORY", 8192)) << 20;
    return fits && start + size + page <= arena + ARENA_BYTES ? start : nullptr;
}

int idle_protection()
{
    return setting("STAND_IN_OPEN_MEMORY", 0) ? PROT_READ | PROT_WRITE : PROT_NONE;
}

void protect(int device, int protection)
{
    for (auto &[data, about] : device_memory)
        if (about.device == device)
            mprotect(data, whole_pages(about.size), protection);
}

void make_gap(const char *start)
{
    size_t offset = start - arena, bytes = LINE - offset % LINE;
    gaps[offset / LINE] = (uint8_t)bytes;
    ASAN_POISON_MEMORY_REGION(start, bytes);
}

/* Writes only where there are gaps, so that a large range takes no memory. */
template <typename Visit> void for_each_gap(const void *start, size_t size, Visit visit)
{
    size_t offset = (const char *)start - arena;
    if (offset >= ARENA_BYTES)
        return;
    for (size_t line = offset / LINE; line * LINE < offset + size; line++)
        if (gaps[line])
            visit(arena + (line + 1) * LINE - gaps[line], gaps[line]);
}

void close_gaps(const void *start, size_t size)
{
    for_each_gap(start, size, [](char *gap, uint8_t &bytes) {
        ASAN_UNPOISON_MEMORY_REGION(gap, bytes);
        bytes = 0;
    });
}

/* Keeps AddressSanitizer from faulting a copy that crosses gaps. */
struct crossing {
    const void *start;
    size_t size;
    crossing(const void *from, size_t bytes) : start(from), size(bytes)
    {
        for_each_gap(start, size, [](char *gap, size_t n) { ASAN_UNPOISON_MEMORY_REGION(gap, n); });
    }
    ~crossing()
    {
        for_each_gap(start, size, [](char *gap, size_t n) { ASAN_POISON_MEMORY_REGION(gap, n); });
    }
};

void copy(void *dst, const void *src, size_t size)
{
    crossing to(dst, size), from(src, size);
    memcpy(dst, src, size);
}

cudaError_t unpin(void *data, bool is_allocated, const char *call)
{
    wait_for_device(current_device, call);
    auto found = pinned_memory.find((char *)data);
    if (found == pinned_memory.end() || found->second.is_allocated != is_allocated)
        return is_allocated ? cudaErrorInvalidValue : cudaErrorHostMemoryNotRegistered;
    if (is_allocated)
        munmap(data, whole_pages(found->second.size) + getpagesize());
    pinned_memory.erase(found);
    return cudaSuccess;
}

} // namespace

opened_device::opened_device(int number) : device(number)
{
    if (openings[device]++ == 0)
        protect(device, PROT_READ | PROT_WRITE);
}

opened_device::~opened_device()
{
    if (--openings[device] == 0)
        protect(device, idle_protection());
}

cudaError_t cudaMalloc(void **data, size_t size)
{
    ENTER(UNSAFE);
    if (!arena) {
        gaps = (uint8_t *)map_zeros(nullptr, ARENA_BYTES / LINE, PROT_READ | PROT_WRITE);
        arena = map_zeros(nullptr, ARENA_BYTES, PROT_NONE);
    }
    char *start = size < ARENA_BYTES ? find_room(size) : nullptr;
    if (!start)
        return cudaErrorMemoryAllocation;
    *data = size > 0 ? start : nullptr;
    if (size == 0)
        return cudaSuccess;
    map_garbage(start, whole_pages(size), idle_protection());
    for (size_t end = size; end < whole_pages(size); end = round_up(end + 1, LINE))
        make_gap(start + end);
    device_memory[start] = {size, current_device, true};
    return cudaSuccess;
}

cudaError_t cudaFree(void *data)
{
    ENTER(UNSAFE);
    auto found = device_memory.find((char *)data);
    if (found == device_memory.end())
        return data ? cudaErrorInvalidValue : cudaSuccess;
    wait_for_device(found->second.device, __func__);
    close_gaps(data, whole_pages(found->second.size));
    map_zeros(data, whole_pages(found->second.size), PROT_NONE);
    device_memory.erase(found);
    return cudaSuccess;
}

cudaError_t cudaMallocHost(void **data, size_t size)
{
    ENTER(UNSAFE);
    char *start = map_zeros(nullptr, whole_pages(size) + getpagesize(), PROT_NONE);
    map_garbage(start, whole_pages(size), PROT_READ | PROT_WRITE);
    pinned_memory[start] = {size, current_device, true};
    *data = start;
    return cudaSuccess;
}

cudaError_t cudaFreeHost(void *data)
{
    ENTER(UNSAFE);
    return data ? unpin(data, true, __func__) : cudaSuccess;
}

cudaError_t cudaHostRegister(void *data, size_t size, unsigned)
{
    ENTER(UNSAFE);
    if (!data || size == 0 || overlap(device_memory, data, size))
        return cudaErrorInvalidValue;
    if (overlap(pinned_memory, data, size))
        return cudaErrorHostMemoryAlreadyRegistered;
    pinned_memory[(char *)data] = {size, current_device, false};
    return cudaSuccess;
}

cudaError_t cudaHostUnregister(void *data)
{
    ENTER(UNSAFE);
    return unpin(data, false, __func__);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes *attributes, const void *data)
{
    ENTER(SAFE);
    *attributes = {cudaMemoryTypeUnregistered, -2};
    if (const range *found = holder(device_memory, data, 1))
        *attributes = {cudaMemoryTypeDevice, found->device};
    if (const range *found = holder(pinned_memory, data, 1))
        *attributes = {cudaMemoryTypeHost, found->device};
    return cudaSuccess;
}

/* Pageable memory is read before the call returns, and is written only by waiting for the stream.
 */
cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    ENTER(SAFE);
    if (size == 0)
        return cudaSuccess;
    bool from_host = kind == cudaMemcpyHostToDevice, to_host = kind == cudaMemcpyDeviceToHost;
    if (kind == cudaMemcpyDefault) {
        from_host = lies_on_host(src, size);
        to_host = lies_on_host(dst, size);
    }
    if (!(from_host ? lies_on_host : lies_on_device)(src, size) ||
        !(to_host ? lies_on_host : lies_on_device)(dst, size))
        return cudaErrorInvalidValue;
    if (from_host && !holder(pinned_memory, src, size)) {
        std::vector<char> staged((const char *)src, (const char *)src + size);
        return enqueue(stream, [=, bytes = std::move(staged)] { copy(dst, bytes.data(), size); });
    }
    cudaError_t result = enqueue(stream, [=] { copy(dst, src, size); });
    if (result == cudaSuccess && to_host && !holder(pinned_memory, dst, size))
        wait_for_stream(stream, "a copy to pageable memory");
    return result;
}

cudaError_t cudaMemsetAsync(void *dst, int value, size_t size, cudaStream_t stream)
{
    ENTER(SAFE);
    if (size == 0)
        return cudaSuccess;
    if (!lies_on_device(dst, size))
        return cudaErrorInvalidValue;
    return enqueue(stream, [=] {
        crossing to(dst, size);
        memset(dst, value, size);
    });
}

void stand_in_make_gap(const void *start)
{
    std::lock_guard<std::mutex> guard(lock);
    if (holder(device_memory, start, 1))
        make_gap((const char *)start);
}

void stand_in_close_gaps(const void *start, size_t size)
{
    std::lock_guard<std::mutex> guard(lock);
    if (holder(device_memory, start, size))
        close_gaps(start, size);
}
