/* Takes one epoch of a recipe that is decoded and augmented on GPU 0, into the program's own memory
 * there, on its own stream.
 *
 *     cc gpu_batches.c -lfeedline -lcudart
 *     gpu_batches RECIPE FOLDER      with the feedline command on PATH
 */
#include <cuda_runtime_api.h>
#include <feedline.h>
#include <stdio.h>
#include <stdlib.h>

enum { GPU = 0, BATCH_SIZE = 16 };

static feedline_error error;

static void check(feedline_status status)
{
    if (status != FEEDLINE_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
}

static void check_cuda(cudaError_t result)
{
    if (result != cudaSuccess) {
        fprintf(stderr, "%s\n", cudaGetErrorString(result));
        exit(1);
    }
}

static size_t bytes_of(const feedline_tensor *tensor)
{
    size_t bytes = sizeof(float);
    for (int axis = 0; axis < tensor->rank; axis++)
        bytes *= (size_t)tensor->shape[axis];
    return bytes;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: gpu_batches RECIPE FOLDER\n");
        return 2;
    }
    feedline_loader_options options = FEEDLINE_LOADER_OPTIONS_INIT;
    options.recipe = argv[1];
    options.data = argv[2];
    options.overrides = (const char *const[]){"device=trainer", "batch.dtype=float32", NULL};
    options.batch_size = BATCH_SIZE;
    feedline_loader *loader;
    check(feedline_loader_open(&options, &loader, &error));
    feedline_loader_use_gpu(loader, GPU);

    cudaStream_t stream;
    void *input = NULL;
    size_t room = 0;
    check_cuda(cudaSetDevice(GPU));
    check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));

    feedline_pass *pass;
    feedline_batch *batch;
    feedline_status status;
    int batches = 0, made_on_gpu = 0;
    check(feedline_pass_begin(loader, &pass, &error));
    for (; (status = feedline_pass_next(pass, &batch, &error)) != FEEDLINE_END; batches++) {
        check(status);
        feedline_tensor images;
        check(feedline_batch_tensor(batch, "images", &images, &error));
        size_t bytes = bytes_of(&images);
        if (bytes > room) {
            check_cuda(cudaFree(input));
            check_cuda(cudaMalloc(&input, room = bytes));
        }
        /* After either copy the batch may be released at once. */
        if (feedline_batch_gpu(batch, "images") == GPU) {
            check(feedline_batch_copy(batch, "images", input, room, stream, &error));
            made_on_gpu++;
        } else {
            check_cuda(cudaMemcpyAsync(input, images.data, bytes, cudaMemcpyHostToDevice, stream));
        }
        feedline_batch_release(&batch);

        /* A training step would now be queued in `stream`, reading `input`. */

        const char *notice = feedline_loader_gpu_notice(loader);
        if (notice)
            fprintf(stderr, "warning: %s\n", notice);
    }
    check_cuda(cudaStreamSynchronize(stream));
    printf("%d of %d batches were made on the GPU\n", made_on_gpu, batches);
    feedline_pass_end(&pass);
    feedline_loader_close(&loader);
    return 0;
}
