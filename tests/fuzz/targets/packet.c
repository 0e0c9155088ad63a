/* Whatever the checks of a packet accept runs on the stand-in for CUDA, where the sanitizers watch
 * every kernel. The input is a packet. */
#include <stdlib.h>
#include <string.h>

#include "fuzzing.h"
#include "pipeline/engine/cuda/packet_executor.h"
#include "pipeline/engine/packet/packet.h"
#include "pipeline/support/clock.h"

/* The caller allocates the output from the batch's manifest, before any check of the packet. */
enum { MAX_OUTPUT_BYTES = 4 << 20 };

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

static uint32_t change_of(uint32_t word)
{
    /* The last are floats: infinity, NaN, 2^22, 2^31, and the largest of each sign. */
    static const uint32_t edges[] = {0,          1,          2,          3,          63,
                                     255,        256,        65535,      65536,      -1u,
                                     -65536u,    INT32_MAX,  1u << 31,   0x7f800000, 0x7fc00000,
                                     0x4a800000, 0x4f000000, 0x7f7fffff, 0xff7fffff};
    switch (lrand48() % 4) {
    case 0:
        return edges[lrand48() % FL_COUNT(edges)];
    case 1:
        return word ^ 1u << lrand48() % 32;
    case 2:
        return lrand48() % 2 ? word * 2 : word / 2;
    default:
        return word + (uint32_t)(lrand48() % 9) - 4;
    }
}

/* Most of a packet is padding and pixels, and a size stands in several places that must agree. So
 * this prefers small numbers, and often changes all the words that are equal. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    srand48(seed);
    size_t count = size / sizeof(uint32_t), at = 0;
    if (count == 0 || lrand48() % 4 == 0)
        return LLVMFuzzerMutate(data, size, max_size);
    uint32_t word = 0, other;
    for (long tries = 1 + lrand48() % 2 * 30; tries > 0; tries--) {
        at = (size_t)lrand48() % count;
        memcpy(&word, data + at * sizeof word, sizeof word);
        if (word > 0 && word <= FL_MAX_PACKET_SIDE)
            break;
    }
    uint32_t changed = change_of(word);
    bool changes_all = word > 3 && lrand48() % 2;
    for (size_t i = 0; i < count; i++) {
        memcpy(&other, data + i * sizeof word, sizeof word);
        if (i == at || (changes_all && other == word))
            memcpy(data + i * sizeof word, &changed, sizeof word);
    }
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    static fl_packet_executor *executor;
    fl_error err;
    if (!executor)
        require_ok(fl_packet_executor_new(0, FL_MIN_WORK_AREA, 60 * FL_SECOND, &executor, &err));
    uint64_t bytes = 1;
    if (length >= sizeof(fl_packet_header))
        memcpy(&bytes, data + offsetof(fl_packet_header, output_bytes), sizeof bytes);
    bytes = FL_MIN(FL_MAX(bytes, 1), MAX_OUTPUT_BYTES);
    void *output;
    require(cudaMalloc(&output, bytes) == cudaSuccess);
    fl_packet_report report;
    if (fl_packet_executor_run(executor, (fl_bytes){data, length}, output, bytes, &report, &err) !=
        FL_OK)
        require_refusal(err, FL_ERR_PROTOCOL);
    require(!fl_packet_executor_is_lost(executor));
    require(cudaFree(output) == cudaSuccess);
    return 0;
}
