/* The stand-in catches what it says it does. Without that, the other suites would prove little. */
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "device.h"
#include "kernels/cuda/launchers.h"

enum { SIDE = 5, PIXELS = SIDE * SIDE };

static fl_error err;

static int reset(void **state)
{
    (void)state;
    const char *names[] = {"STAND_IN_TIMING", "STAND_IN_FAULT", "STAND_IN_CAPTURING"};
    for (size_t i = 0; i < FL_COUNT(names); i++)
        unsetenv(names[i]);
    free_device_memory();
    return 0;
}

static uint8_t *pinned(size_t size)
{
    void *data;
    assert_cuda(cudaMallocHost(&data, size));
    return data;
}

/* Whether copying a grey image with a kernel ends the program with those words. */
static bool kernel_dies(void *src, void *dst, fl_dtype dtype, const char *words)
{
    fl_rect whole = {0, 0, SIDE, SIDE};
    fl_cuda_task task = {{src, SIDE, 1, whole}, {dst, whole, FL_NHWC, dtype}};
    task.dst.packing = on_device(sizeof *task.dst.packing);
    fl_cuda_kernel kernel = fl_cuda_task_crop(&task, 0, 0, (uint8_t[FL_MAX_PIXEL_BYTES]){0});
    fl_cuda_batch batch = {kernel, upload(&task, sizeof task), 1, 1, 1};
    int ends[2], status;
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        dup2(ends[1], STDERR_FILENO);
        _exit(fl_cuda_run(&batch, test_stream, &err) || cudaStreamSynchronize(test_stream));
    }
    close(ends[1]);
    assert_int_equal(waitpid(child, &status, 0), child);
    char said[256] = "";
    assert_true(read(ends[0], said, sizeof said - 1) >= 0);
    close(ends[0]);
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT && strstr(said, words);
}

static void test_kernels_touch_only_the_devices_memory(void **state)
{
    (void)state;
#ifndef STAND_IN_CHECKS_ACCESSES
    print_message("Only GCC without sanitizers checks a kernel's accesses.\n");
    skip();
#endif
    uint8_t *src = on_device(1024), *dst = on_device(1024), *heap = calloc(1, 1024), stack[PIXELS];
    assert_false(kernel_dies(src, dst, FL_FLOAT32, ""));
    assert_true(kernel_dies(heap, dst, FL_UINT8, "reads the host's memory"));
    assert_true(kernel_dies(src, stack, FL_UINT8, "writes the host's memory"));
    assert_true(kernel_dies(src, dst + 2, FL_FLOAT32, "misaligned"));
    assert_true(kernel_dies(src, on_device(PIXELS - 1), FL_UINT8, "writes a gap"));
    stand_in_make_gap(src + PIXELS);
    assert_false(kernel_dies(src, dst, FL_UINT8, ""));
    assert_true(kernel_dies(src + 1, dst, FL_UINT8, "reads a gap"));
    stand_in_close_gaps(src, 1024);
    assert_false(kernel_dies(src + 1, dst, FL_UINT8, ""));
    free(heap);
}

static void test_all_new_memory_is_garbage(void **state)
{
    (void)state;
    size_t size = 100 << 20;
    uint8_t last, *host = pinned(size);
    download(&last, (uint8_t *)on_device(size) + size - 1, 1);
    assert_int_equal(last, 0xa5);
    assert_int_equal(host[size - 1], 0xa5);
    assert_cuda(cudaFreeHost(host));
}

static void test_copies_run_both_early_and_late(void **state)
{
    (void)state;
    uint8_t *host = pinned(1), *device = on_device(1), got;
    int late = 0;
    for (int round = 0; round < 40; round++) {
        *host = 0;
        assert_cuda(cudaMemcpyAsync(device, host, 1, cudaMemcpyHostToDevice, test_stream));
        *host = 1;
        download(&got, device, 1);
        late += got;
    }
    assert_in_range(late, 5, 35);
    assert_cuda(cudaFreeHost(host));
}

static void test_pinned_ranges_are_tracked(void **state)
{
    (void)state;
    static uint8_t host[64];
    struct cudaPointerAttributes about;
    assert_cuda(cudaHostRegister(host, 32, 0));
    assert_int_equal(cudaHostRegister(host + 31, 2, 0), cudaErrorHostMemoryAlreadyRegistered);
    assert_int_equal(cudaMemcpyAsync(on_device(64), host, 33, cudaMemcpyDefault, test_stream),
                     cudaErrorInvalidValue);
    assert_cuda(cudaPointerGetAttributes(&about, host + 31));
    assert_int_equal(about.type, cudaMemoryTypeHost);
    assert_cuda(cudaHostUnregister(host));
    assert_cuda(cudaPointerGetAttributes(&about, host));
    assert_int_equal(about.type, cudaMemoryTypeUnregistered);
}

static void test_a_stream_follows_another_only_by_waiting(void **state)
{
    (void)state;
    setenv("STAND_IN_TIMING", "late", 1);
    uint8_t *first = on_device(1), *second = on_device(1), got;
    cudaEvent_t filled;
    assert_cuda(cudaEventCreateWithFlags(&filled, cudaEventDisableTiming));
    assert_cuda(cudaMemsetAsync(first, 7, 1, NULL));
    assert_cuda(cudaEventRecord(filled, NULL));
    for (int waits = 0; waits < 2; waits++) {
        if (waits)
            assert_cuda(cudaStreamWaitEvent(test_stream, filled, 0));
        assert_cuda(cudaMemcpyAsync(second, first, 1, cudaMemcpyDeviceToDevice, test_stream));
        download(&got, second, 1);
        assert_int_equal(got, waits ? 7 : 0xa5);
    }
    assert_cuda(cudaEventDestroy(filled));
}

static void test_a_capture_refuses_all_but_relaxed_threads(void **state)
{
    (void)state;
    setenv("STAND_IN_CAPTURING", "1", 1);
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    assert_int_equal(cudaStreamSynchronize(test_stream), cudaErrorStreamCaptureUnsupported);
    assert_cuda(cudaThreadExchangeStreamCaptureMode(&mode));
    assert_cuda(cudaStreamSynchronize(test_stream));
    assert_cuda(cudaThreadExchangeStreamCaptureMode(&mode));
}

static void test_a_ruined_context_fails_every_call_on_its_device_alone(void **state)
{
    (void)state;
    void *data;
    setenv("STAND_IN_FAULT", "cudaMalloc:1:716", 1);
    assert_cuda(cudaSetDevice(1));
    assert_int_equal(cudaMalloc(&data, 1), cudaErrorMisalignedAddress);
    assert_int_equal(cudaStreamSynchronize(NULL), cudaErrorMisalignedAddress);
    assert_cuda(cudaSetDevice(0));
    assert_cuda(cudaStreamSynchronize(NULL));
}

#define TEST(name) cmocka_unit_test_teardown(name, reset)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_kernels_touch_only_the_devices_memory),
        TEST(test_all_new_memory_is_garbage),
        TEST(test_copies_run_both_early_and_late),
        TEST(test_pinned_ranges_are_tracked),
        TEST(test_a_stream_follows_another_only_by_waiting),
        TEST(test_a_capture_refuses_all_but_relaxed_threads),
        TEST(test_a_ruined_context_fails_every_call_on_its_device_alone),
    };
    return run_suite(tests, FL_COUNT(tests));
}
