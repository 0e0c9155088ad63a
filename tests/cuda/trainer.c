/* A trainer in C for tests/python/gpu_rig.py, which a sanitizer can watch whole.
 *
 *     trainer RECIPE BATCH_SIZE PREFETCH FIELD,... ENDPOINT...
 *
 * It reads commands from its input, and answers each with a line. Notices go to its error output.
 *
 *     use N      chooses the GPU
 *     next       takes a batch, queues its copies, releases it, and says which GPU it was on
 *     read       likewise, but reads the tensors in place
 *     hold       likewise, but neither copies nor releases until `finish`
 *     skip       takes a batch, releases it unread, and says which GPU it was on
 *     finish     waits for the stream, and gives the digest of each batch since the last `finish`
 *     fork       a child does `next` and `finish`
 *     stats, close */
#include <cuda_runtime_api.h>
#include <feedline.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

enum { MAX_TAKEN = 1024, MAX_COPIES = 16, MAX_FIELDS = 16, MAX_GPUS = 8 };

typedef struct {
    feedline_batch *held;
    int gpu;
    bool is_lost; /* a call of CUDA's failed */
    uint64_t digest;
    int copy_count;
    struct {
        void *data;
        size_t size;
        uint64_t seed;
    } copies[MAX_COPIES];
} taken_batch;

static feedline_loader *loader;
static feedline_pass *pass;
static feedline_error error;
static taken_batch taken[MAX_TAKEN];
static int taken_count;
static cudaStream_t streams[MAX_GPUS];

static void require(feedline_status status)
{
    if (status != FEEDLINE_OK) {
        printf("error: %s\n", error.message);
        exit(1);
    }
}

static size_t size_of(const feedline_tensor *tensor)
{
    static const size_t sizes[] = {1, 4, 2, 2, 8, 1, 4, 8, 1};
    size_t size = sizes[tensor->dtype];
    for (int i = 0; i < tensor->rank; i++)
        size *= (size_t)tensor->shape[i];
    return size;
}

static bool use_stream_of(int gpu)
{
    return cudaSetDevice(gpu) == cudaSuccess &&
           (streams[gpu] ||
            cudaStreamCreateWithFlags(&streams[gpu], cudaStreamNonBlocking) == cudaSuccess);
}

static bool queue_copy(feedline_batch *batch, const char *name, const void *in_place, int gpu,
                       void **copy, size_t size)
{
    if (!use_stream_of(gpu) || cudaMalloc(copy, size) != cudaSuccess)
        return false;
    if (!in_place)
        return feedline_batch_copy(batch, name, *copy, size, streams[gpu], &error) == FEEDLINE_OK;
    return cudaMemcpyAsync(*copy, in_place, size, cudaMemcpyDeviceToDevice, streams[gpu]) ==
               cudaSuccess &&
           feedline_batch_record_stream(batch, streams[gpu], &error) == FEEDLINE_OK;
}

/* A digest is the sum of its tensors' hashes, each of which covers the name and the shape. */
static void use_batch(taken_batch *t, bool in_place)
{
    const char *name;
    for (int i = 0; (name = feedline_batch_name(t->held, i)); i++) {
        feedline_tensor tensor;
        require(feedline_batch_tensor(t->held, name, &tensor, &error));
        uint64_t seed = XXH64(name, strlen(name), tensor.dtype);
        seed = XXH64(tensor.shape, tensor.rank * sizeof *tensor.shape, seed);
        size_t size = size_of(&tensor);
        if (feedline_batch_gpu(t->held, name) < 0) {
            t->digest += XXH64(tensor.data, size, seed);
            continue;
        }
        t->copies[t->copy_count].size = size;
        t->copies[t->copy_count].seed = seed;
        t->is_lost |= !queue_copy(t->held, name, in_place ? tensor.data : NULL, t->gpu,
                                  &t->copies[t->copy_count++].data, size);
    }
    feedline_batch_release(&t->held);
}

static taken_batch *take(void)
{
    taken_batch *t = &taken[taken_count++];
    *t = (taken_batch){.gpu = -1};
    while (!t->held) {
        if (!pass)
            require(feedline_pass_begin(loader, &pass, &error));
        feedline_status status = feedline_pass_next(pass, &t->held, &error);
        if (status == FEEDLINE_END)
            feedline_pass_end(&pass);
        else
            require(status);
    }
    const char *text;
    while ((text = feedline_loader_gpu_notice(loader)))
        fprintf(stderr, "notice: %s\n", text);
    for (int i = 0; t->gpu < 0 && (text = feedline_batch_name(t->held, i)); i++)
        t->gpu = feedline_batch_gpu(t->held, text);
    printf("%d", t->gpu);
    return t;
}

static void add_copies_to_digest(taken_batch *t)
{
    for (int i = 0; i < t->copy_count && !t->is_lost; i++) {
        size_t size = t->copies[i].size;
        void *bytes = malloc(size);
        t->is_lost = !use_stream_of(t->gpu) ||
                     cudaMemcpyAsync(bytes, t->copies[i].data, size, cudaMemcpyDeviceToHost,
                                     streams[t->gpu]) != cudaSuccess ||
                     cudaStreamSynchronize(streams[t->gpu]) != cudaSuccess ||
                     cudaFree(t->copies[i].data) != cudaSuccess;
        t->digest += t->is_lost ? 0 : XXH64(bytes, size, t->copies[i].seed);
        free(bytes);
    }
}

static void finish(void)
{
    for (taken_batch *t = taken; t < taken + taken_count; t++) {
        if (t->held)
            use_batch(t, false);
        add_copies_to_digest(t);
        printf(t->is_lost ? " lost" : " %016" PRIx64, t->digest);
    }
    taken_count = 0;
}

static void take_in_child(void)
{
    pid_t child = fork();
    if (child == 0) {
        for (; taken_count > 0; taken_count--)
            feedline_batch_release(&taken[taken_count - 1].held);
        take();
        finish();
        feedline_loader_close(&loader);
        fflush(stdout);
        _exit(0);
    }
    waitpid(child, NULL, 0);
}

static void obey(const char *command)
{
    const char *stats;
    if (strncmp(command, "use ", 4) == 0) {
        feedline_loader_use_gpu(loader, (int)strtol(command + 4, NULL, 10));
    } else if (strcmp(command, "next\n") == 0 || strcmp(command, "read\n") == 0) {
        use_batch(take(), command[0] == 'r');
    } else if (strcmp(command, "hold\n") == 0) {
        take();
    } else if (strcmp(command, "skip\n") == 0) {
        feedline_batch_release(&take()->held);
        taken_count--;
    } else if (strcmp(command, "finish\n") == 0) {
        finish();
    } else if (strcmp(command, "fork\n") == 0) {
        take_in_child();
    } else if (strcmp(command, "stats\n") == 0) {
        require(feedline_loader_stats(loader, &stats, &error));
        printf("%s", stats);
    } else if (strcmp(command, "close\n") == 0) {
        feedline_loader_close(&loader);
    } else {
        abort();
    }
}

int main(int argc, char **argv)
{
    if (argc < 6)
        return 2;
    const char *fields[MAX_FIELDS + 1] = {0};
    for (int i = 0; i < MAX_FIELDS; i++)
        fields[i] = strsep(&argv[4], ",");
    feedline_loader_options options = FEEDLINE_LOADER_OPTIONS_INIT;
    options.recipe = argv[1];
    options.batch_size = strtol(argv[2], NULL, 10);
    options.fields = fields;
    options.endpoints = (const char *const *)argv + 5;
    options.last_batch = "partial";
    options.prefetch = strtol(argv[3], NULL, 10);
    require(feedline_loader_open(&options, &loader, &error));
    for (char command[64]; fgets(command, sizeof command, stdin);) {
        obey(command);
        printf("\n");
        fflush(stdout);
    }
    feedline_pass_end(&pass);
    feedline_loader_close(&loader);
    return 0;
}
