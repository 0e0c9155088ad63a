/* Takes two epochs through libfeedline and a private daemon, and prints a hash of each tensor. The
 * second epoch finds the seek indexes of the first.
 *
 *     digest_epochs FEEDLINE-COMMAND RECIPE DATA FIELD...
 */
#include <feedline.h>
#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "kernels/base/tensor.h"

static feedline_status print_batch(const feedline_batch *batch, feedline_error *error)
{
    const char *name;
    for (int i = 0; (name = feedline_batch_name(batch, i)); i++) {
        feedline_tensor tensor;
        feedline_status status = feedline_batch_tensor(batch, name, &tensor, error);
        if (status != FEEDLINE_OK)
            return status;
        size_t bytes = fl_dtype_size((fl_dtype)tensor.dtype);
        printf("%s %s", name, feedline_dtype_name(tensor.dtype));
        for (int axis = 0; axis < tensor.rank; axis++) {
            printf(" %" PRId64, tensor.shape[axis]);
            bytes *= (size_t)tensor.shape[axis];
        }
        printf(" %016" PRIx64 "\n", XXH3_64bits(tensor.data, bytes));
    }
    return FEEDLINE_OK;
}

static feedline_status print_epoch(feedline_loader *loader, feedline_error *error)
{
    feedline_pass *pass = NULL;
    feedline_status status = feedline_pass_begin(loader, &pass, error);
    while (status == FEEDLINE_OK) {
        feedline_batch *batch = NULL;
        status = feedline_pass_next(pass, &batch, error);
        if (status == FEEDLINE_OK)
            status = print_batch(batch, error);
        feedline_batch_release(&batch);
    }
    feedline_pass_end(&pass);
    return status == FEEDLINE_END ? FEEDLINE_OK : status;
}

int main(int argc, const char **argv)
{
    if (argc < 5) {
        fprintf(stderr, "usage: digest_epochs FEEDLINE-COMMAND RECIPE DATA FIELD...\n");
        return 2;
    }
    feedline_loader_options options = FEEDLINE_LOADER_OPTIONS_INIT;
    options.program = argv[1];
    options.recipe = argv[2];
    options.data = argv[3];
    options.fields = argv + 4;
    options.overrides = (const char *const[]){"batch.size=4", NULL};

    feedline_loader *loader = NULL;
    feedline_error error;
    feedline_status status = feedline_loader_open(&options, &loader, &error);
    for (int epoch = 0; epoch < 2 && status == FEEDLINE_OK; epoch++)
        status = print_epoch(loader, &error);
    feedline_loader_close(&loader);
    if (status != FEEDLINE_OK)
        fprintf(stderr, "%s\n", error.message);
    return status != FEEDLINE_OK;
}
