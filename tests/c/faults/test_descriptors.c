/* A shortage of descriptors may pass, so it is never blamed on the recipe or the dataset. */
#include "pipeline/recipes.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "inputs.h"
#include "pipeline/dataset/dataset.h"

typedef fl_status open_fn(const char *path, fl_error *err);

/* Allows one descriptor more each time, until that is enough. */
static void sweep(open_fn *open_it, const char *path)
{
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    int first_free = open(".", O_RDONLY | O_CLOEXEC);
    close(first_free);
    for (int spare = 0;; spare++) {
        fl_error err;
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)(first_free + spare), usual.rlim_max});
        fl_status status = open_it(path, &err);
        setrlimit(RLIMIT_NOFILE, &usual);
        if (status == FL_OK) {
            assert_true(spare > 0);
            return;
        }
        assert_non_null(strstr(err.message, "Too many open files"));
        assert_int_equal(status, FL_ERR_IO);
    }
}

static fl_status open_dataset(const char *path, fl_error *err)
{
    fl_dataset *dataset;
    FL_TRY(fl_dataset_open(SOURCE(.path = path), &(fl_log){0}, &dataset, err));
    fl_dataset_destroy(&dataset);
    return FL_OK;
}

static void listing_a_dataset(void **state)
{
    (void)state;
    write_inputs();
    sweep(open_dataset, "images");
    sweep(open_dataset, "images.csv");
    sweep(open_dataset, "tree.tar");
    sweep(open_dataset, "k*.tar");
}

static fl_status load_recipe_with_grid(const char *path, fl_error *err)
{
    char text[256];
    int size =
        snprintf(text, sizeof text, "stages: [decode, grid_sample: {grid: %s}, batch: 2]", path);
    fl_recipe *recipe;
    fl_recipe_spec spec = {"r.yaml", "images", .text = {(const uint8_t *)text, (size_t)size}};
    FL_TRY(fl_recipe_load(&spec, &recipe, err));
    fl_recipe_destroy(&recipe);
    return FL_OK;
}

static void reading_a_file_that_a_recipe_names(void **state)
{
    (void)state;
    write_inputs();
    sweep(load_recipe_with_grid, "grid.npy");
    assert_int_equal(load_recipe_with_grid("absent.npy", &(fl_error){0}), FL_ERR_VALUE);
    assert_int_equal(load_recipe_with_grid("images", &(fl_error){0}), FL_ERR_VALUE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        source_test(listing_a_dataset),
        source_test(reading_a_file_that_a_recipe_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
