/* Devices, faults and the trace. */
#include <unistd.h>

#include <chrono>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>

#include "internal.h"

using namespace stand_in;

std::mutex stand_in::lock;
thread_local int stand_in::current_device;

namespace
{

struct {
    cudaError_t ruin;
    bool hung;
} devices[MAX_DEVICES];

thread_local cudaStreamCaptureMode capture_mode;

int device_count()
{
    return (int)std::min<long>(setting("STAND_IN_DEVICES", 2), MAX_DEVICES);
}

bool is_device(int device)
{
    return device >= 0 && device < device_count();
}

bool ruins_context(int code)
{
    return code == cudaErrorECCUncorrectable || code == cudaErrorIllegalAddress ||
           code == cudaErrorLaunchTimeout || code == cudaErrorAssert ||
           (code >= cudaErrorHardwareStackError && code <= cudaErrorLaunchFailure);
}

void hang(int device)
{
    devices[device].hung = true;
    if (long seconds = setting("STAND_IN_WAKE", 0))
        std::thread([=] {
            std::this_thread::sleep_for(std::chrono::seconds(seconds));
            std::lock_guard<std::mutex> guard(lock);
            devices[device].hung = false;
            run_device(device);
        }).detach();
}

cudaError_t injected_fault(const char *call)
{
    static char counted[128]; /* the fault whose calls are counted */
    static int calls;
    const char *fault = getenv("STAND_IN_FAULT");
    char name[64];
    int nth, code;
    if (!fault || sscanf(fault, "%63[^:]:%d:%d", name, &nth, &code) != 3 || strcmp(name, call) != 0)
        return cudaSuccess;
    calls = strcmp(counted, fault) == 0 ? calls + 1 : 1;
    snprintf(counted, sizeof counted, "%s", fault);
    if (calls != nth)
        return cudaSuccess;
    if (code == cudaErrorNotReady) {
        hang(current_device);
        return cudaSuccess;
    }
    if (ruins_context(code))
        devices[current_device].ruin = cudaError_t(code);
    return cudaError_t(code);
}

/* For the calls that work without a context, and so also after it is ruined. */
#define ENTER_WITHOUT_CONTEXT()                       \
    std::lock_guard<std::mutex> guard(lock);          \
    trace(__func__);                                  \
    if (cudaError_t fault = injected_fault(__func__)) \
    return fault

} // namespace

long stand_in::setting(const char *name, long usual)
{
    const char *value = getenv(name);
    return value ? atol(value) : usual;
}

void stand_in::die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("CUDA stand-in: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    abort();
}

void stand_in::trace(const char *call)
{
    static const char *path = getenv("STAND_IN_TRACE");
    static FILE *file = path ? fopen(path, "we") : nullptr;
    if (file)
        dprintf(fileno(file), "%s\n", call);
}

cudaError_t stand_in::begin_call(const char *call, call_kind kind)
{
    trace(call);
    if (is_ruined(current_device))
        return devices[current_device].ruin;
    if (kind == UNSAFE && capture_mode == cudaStreamCaptureModeGlobal &&
        setting("STAND_IN_CAPTURING", 0))
        return cudaErrorStreamCaptureUnsupported;
    return injected_fault(call);
}

bool stand_in::has_hung(int device)
{
    return devices[device].hung;
}

bool stand_in::is_ruined(int device)
{
    return devices[device].ruin != cudaSuccess;
}

const char *cudaGetErrorString(cudaError_t error)
{
    return error == cudaErrorMemoryAllocation ? "out of memory" : "an error of the stand-in";
}

cudaError_t cudaDriverGetVersion(int *version)
{
    ENTER_WITHOUT_CONTEXT();
    *version = 12040; /* asked only after a fault has called it too old */
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    ENTER_WITHOUT_CONTEXT();
    *count = device_count();
    return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr, int device)
{
    ENTER_WITHOUT_CONTEXT();
    *value = (int)setting("STAND_IN_COMPUTE_MODE", cudaComputeModeDefault);
    return is_device(device) ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaGetDevice(int *device)
{
    ENTER_WITHOUT_CONTEXT();
    *device = current_device;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device)
{
    ENTER_WITHOUT_CONTEXT();
    if (!is_device(device))
        return device_count() > 0 ? cudaErrorInvalidDevice : cudaErrorNoDevice;
    if (setting("STAND_IN_COMPUTE_MODE", 0) == cudaComputeModeProhibited)
        return cudaErrorDevicesUnavailable;
    current_device = device;
    return devices[device].ruin;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode *mode)
{
    ENTER_WITHOUT_CONTEXT();
    std::swap(*mode, capture_mode);
    return cudaSuccess;
}
