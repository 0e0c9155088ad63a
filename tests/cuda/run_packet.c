/* Runs the packet in one file on device 0, writes its output to another, and prints the report as
 * JSON.
 *
 *     run_packet PACKET OUTPUT OUTPUT_BYTES WORK_AREA */
#include <stdio.h>
#include <stdlib.h>

#include "pipeline/engine/cuda/packet_executor.h"
#include "pipeline/support/clock.h"
#include "pipeline/support/file.h"

static fl_packet_executor *executor;
static fl_buffer packet, result;

static fl_status run(const char *path, size_t bytes, size_t work_area, fl_packet_report *report,
                     fl_error *err)
{
    void *output;
    FL_TRY(fl_file_read(path, 1 << 30, &packet, err));
    FL_TRY(fl_buffer_resize(&result, bytes, err));
    FL_TRY(fl_packet_executor_new(0, work_area, 60 * FL_SECOND, &executor, err));
    FL_CUDA_TRY(cudaMalloc(&output, bytes));
    FL_TRY(fl_packet_executor_run(executor, fl_buffer_bytes(&packet), output, bytes, report, err));
    FL_CUDA_TRY(cudaMemcpyAsync(result.data, output, bytes, cudaMemcpyDeviceToHost, NULL));
    FL_CUDA_TRY(cudaFree(output));
    fl_packet_executor_destroy(&executor);
    return FL_OK;
}

int main(int argc, char **argv)
{
    fl_error err = {.message = "it takes four arguments"};
    fl_packet_report report;
    if (argc != 5 || run(argv[1], strtoull(argv[3], NULL, 10), strtoull(argv[4], NULL, 10), &report,
                         &err) != FL_OK) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    printf("{\"coded\": %d, \"pixels\": %d, \"finished\": %d, \"gpu_batches\": %d, "
           "\"overflowed\": %d}\n",
           report.coded, report.pixels, report.finished, report.gpu_batches, report.overflowed);
    FILE *file = fopen(argv[2], "wb");
    return !file || fwrite(result.data, 1, result.size, file) != result.size || fclose(file) != 0;
}
