/* Takes one epoch of a recipe through libfeedline, and counts the images of each class.
 *
 *     count_labels RECIPE FOLDER      with the feedline command on PATH
 */
#include <feedline.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static feedline_status count_epoch(feedline_loader *loader, int64_t *counts, feedline_error *error)
{
    feedline_pass *pass;
    feedline_batch *batch;
    feedline_status status = feedline_pass_begin(loader, &pass, error);
    while (status == FEEDLINE_OK &&
           (status = feedline_pass_next(pass, &batch, error)) == FEEDLINE_OK) {
        feedline_tensor labels;
        status = feedline_batch_tensor(batch, "labels", &labels, error);
        for (int64_t row = 0; status == FEEDLINE_OK && row < labels.shape[0]; row++) {
            int64_t label = ((const int64_t *)labels.data)[row];
            if (label >= 0) /* padding and blank rows have -100 */
                counts[label]++;
        }
        feedline_batch_release(&batch);
    }
    feedline_pass_end(&pass);
    return status == FEEDLINE_END ? FEEDLINE_OK : status;
}

static feedline_status report(feedline_loader *loader, feedline_error *error)
{
    const feedline_loader_info *info;
    feedline_status status = feedline_loader_describe(loader, &info, error);
    for (int64_t i = 0; status == FEEDLINE_OK && i < info->warning_count; i++)
        fprintf(stderr, "warning: %s\n", info->warnings[i]);
    if (status != FEEDLINE_OK || info->class_count == 0)
        return status;
    int64_t *counts = calloc((size_t)info->class_count, sizeof *counts);
    if (!counts)
        abort();
    status = count_epoch(loader, counts, error);
    for (int64_t label = 0; status == FEEDLINE_OK && label < info->class_count; label++)
        printf("%" PRId64 " %s\n", counts[label], info->classes[label]);
    free(counts);
    return status;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: count_labels RECIPE FOLDER\n");
        return 2;
    }
    feedline_loader_options options = FEEDLINE_LOADER_OPTIONS_INIT;
    options.recipe = argv[1];
    options.data = argv[2];

    feedline_loader *loader;
    feedline_error error;
    feedline_status status = feedline_loader_open(&options, &loader, &error);
    if (status == FEEDLINE_OK)
        status = report(loader, &error);
    if (status != FEEDLINE_OK)
        fprintf(stderr, "%s\n", error.message);
    feedline_loader_close(&loader);
    return status != FEEDLINE_OK;
}
