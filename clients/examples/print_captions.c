/* Prints the id and the caption of each sample. The recipe's source.fields must declare them.
 *
 *     print_captions RECIPE DATA      with the feedline command on PATH
 */
#include <feedline.h>
#include <inttypes.h>
#include <stdio.h>

static feedline_status print_batch(const feedline_batch *batch, feedline_error *error)
{
    static const char *const names[] = {"id", "caption.values", "caption.offsets"};
    feedline_tensor tensors[3];
    for (int i = 0; i < 3; i++) {
        feedline_status status = feedline_batch_tensor(batch, names[i], &tensors[i], error);
        if (status != FEEDLINE_OK)
            return status;
    }
    const int64_t *ids = tensors[0].data, *offsets = tensors[2].data;
    const char *text = tensors[1].data;
    for (int64_t row = 0; row < tensors[0].shape[0]; row++)
        printf("%" PRId64 " %.*s\n", ids[row], (int)(offsets[row + 1] - offsets[row]),
               text + offsets[row]);
    return FEEDLINE_OK;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: print_captions RECIPE DATA\n");
        return 2;
    }
    feedline_loader_options options = FEEDLINE_LOADER_OPTIONS_INIT;
    options.recipe = argv[1];
    options.data = argv[2];
    options.fields = (const char *const[]){"id", "caption", NULL};

    feedline_loader *loader;
    feedline_pass *pass = NULL;
    feedline_batch *batch;
    feedline_error error;
    feedline_status status = feedline_loader_open(&options, &loader, &error);
    if (status == FEEDLINE_OK)
        status = feedline_pass_begin(loader, &pass, &error);
    while (status == FEEDLINE_OK &&
           (status = feedline_pass_next(pass, &batch, &error)) == FEEDLINE_OK) {
        status = print_batch(batch, &error);
        feedline_batch_release(&batch);
    }
    if (status != FEEDLINE_END)
        fprintf(stderr, "%s\n", error.message);
    feedline_pass_end(&pass);
    feedline_loader_close(&loader);
    return status != FEEDLINE_END;
}
