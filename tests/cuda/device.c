/* Also runner.h, through the public operators of feedline_cuda.h. */
#include "device.h"

#include <feedline_cuda.h>
#include <stdio.h>

#include "kernels/operators/operands.h"
#include "pipeline/engine/gpu.h"

enum { EXIT_SKIPPED = 77 };

cudaStream_t test_stream;

static void *allocations[64];
static size_t allocation_count;

void *on_device(size_t size)
{
    assert_true(allocation_count < FL_COUNT(allocations));
    assert_cuda(cudaMalloc(&allocations[allocation_count], FL_MAX(size, 1)));
    return allocations[allocation_count++];
}

void *upload(const void *data, size_t size)
{
    void *copy = on_device(size);
    assert_cuda(cudaMemcpyAsync(copy, data, size, cudaMemcpyHostToDevice, test_stream));
    return copy;
}

void download(void *data, const void *from_device, size_t size)
{
    assert_cuda(cudaMemcpyAsync(data, from_device, size, cudaMemcpyDeviceToHost, test_stream));
    assert_cuda(cudaStreamSynchronize(test_stream));
}

void free_device_memory(void)
{
    while (allocation_count > 0)
        assert_cuda(cudaFree(allocations[--allocation_count]));
}

static feedline_tensor upload_tensor(const fl_tensor *tensor)
{
    return (feedline_tensor){upload(tensor->data, fl_operand_bytes(tensor)),
                             (feedline_dtype)tensor->dtype, tensor->shape.rank, tensor->shape.dims};
}

void run_resize(const fl_resize_method *method, const fl_tensor *x, const fl_tensor *out)
{
    feedline_resize_options options = FEEDLINE_RESIZE_OPTIONS_INIT;
    options.mode = fl_resize_mode_names[method->mode];
    options.align_corners = method->align_corners;
    options.align_mode = method->align_mode;
    options.antialias = method->antialias;
    options.pillow = method->pillow;
    options.out_h = out->shape.dims[2];
    options.out_w = out->shape.dims[3];
    feedline_tensor from = upload_tensor(x), to = upload_tensor(out);
    feedline_error err;
    size_t bytes;
    if (feedline_cuda_resize_scratch(&from, &options, &bytes, &err) != FEEDLINE_OK ||
        feedline_cuda_resize(&from, &options, &to, on_device(bytes), bytes, test_stream, &err) !=
            FEEDLINE_OK)
        fail_msg("%s", err.message);
    download(out->data, to.data, fl_operand_bytes(out));
    free_device_memory();
}

void run_grid_sample(const fl_sampling *sampling, const fl_tensor *x, const fl_tensor *grid,
                     const fl_tensor *out)
{
    feedline_grid_sample_options options = FEEDLINE_GRID_SAMPLE_OPTIONS_INIT;
    options.mode = fl_sample_mode_names[sampling->mode];
    options.padding_mode = fl_padding_mode_names[sampling->padding_mode];
    options.align_corners = sampling->align_corners;
    feedline_tensor from = upload_tensor(x), points = upload_tensor(grid), to = upload_tensor(out);
    feedline_error err;
    if (feedline_cuda_grid_sample(&from, &points, &options, &to, test_stream, &err) != FEEDLINE_OK)
        fail_msg("%s", err.message);
    download(out->data, to.data, fl_operand_bytes(out));
    free_device_memory();
}

int run_suite(const struct CMUnitTest *tests, size_t count)
{
    fl_error err;
    if (fl_gpu_probe(0, &err) != FL_OK) {
        printf("Skipped, as %s.\n", err.message);
        return EXIT_SKIPPED;
    }
    assert_cuda(cudaStreamCreateWithFlags(&test_stream, cudaStreamNonBlocking));
    int failures = _cmocka_run_group_tests("cuda", tests, count, NULL, NULL);
    assert_cuda(cudaStreamDestroy(test_stream));
    return failures > 0;
}
