#include "recipes.h"

#include <stdio.h>

#define AROUND(stage) "stages:\n- decode\n- " stage "\n- batch\n"
#define TWO_FLIPS \
    "stages:\n- decode\n- flip\n- flip: {id: up, axis: vertical}\n- resize: 8\n- batch"

static const struct {
    const char *yaml, *override, *words;
} faults[] = {
    {"", NULL, "a recipe is a YAML map"},
    {"seed: 1", NULL, "needs 'stages'"},
    {"sead: 1\n" AROUND("flip"), NULL,
     "r.yaml:1:1: a recipe has no key 'sead'; did you mean 'seed'"},
    {"seed: 1\nseed: 2\n" AROUND("flip"), NULL, "r.yaml:2:1: 'seed' is given twice"},
    {"seed: 9223372036854775808\n" AROUND("flip"), NULL, "below 2^63"},
    {"version: 2\nnew: 1\n" AROUND("flip"), NULL, "up to version 1, not 2"},
    {"device: gpu\n" AROUND("flip"), NULL, "r.yaml:1:9: device must be"},
    {"source: /data\n" AROUND("flip"), NULL, "such as {path: ...}"},
    {"sampler: {shuffle: maybe}\n" AROUND("flip"), NULL, "true or false, not 'maybe'"},
    {"sampler: {shuffle: }\n" AROUND("flip"), NULL, "true or false, not nothing"},
    {"sampler:\n\tshuffle: true", NULL, "spaces, not tabs"},
    {"# caf\xe9\n\n# \xff", NULL, "saved as UTF-8"},
    {"stages: [decode, batch]\n---\nseed: 1", NULL, "r.yaml:3:1: a second document"},
    {"stages: {decode: }", NULL, "must be a list"},
    {AROUND("flp"), NULL, "r.yaml:3:3: there is no stage 'flp'; did you mean 'flip'?"},
    {AROUND("RandomResizedCrop"), NULL, "did you mean 'random_resized_crop'?"},
    {AROUND("RandomHorizontalFlip"), NULL, "did you mean 'flip'?"},
    {AROUND("flip: {p: 2}"), NULL, "r.yaml:3:13: p must be from 0 to 1, not 2"},
    {AROUND("flip: {p: .nan}"), NULL, "p must be a number"},
    {AROUND("flip: {p: 1/0}"), NULL, "p must be a number"},
    {AROUND("flip: {p:0.5}"), NULL, "space after the colon"},
    {AROUND("flip: {axis: vertikal}"), NULL, "did you mean 'vertical'?"},
    {AROUND("flip: {p: 0.5"), NULL, "from line 3"},
    {AROUND("flip: {p: *nothing}"), NULL, "no anchor &nothing"},
    {"seed: &a 1\n" AROUND("*a"), NULL, "there is no stage '1'"},
    {AROUND("flip: &a {p: 1}\n- *a"), NULL, "there is no stage 'p'"},
    {AROUND("resize"), NULL, "r.yaml:3:3: resize needs 'size'"},
    {AROUND("resize:\n  size: 8"), NULL, "indented further"},
    {AROUND("resize: 8.5"), NULL, "whole number, not '8.5'"},
    {AROUND("resize: [1, 2, 3]"), NULL, "at most 2"},
    {AROUND("resize: {size: 8, max_size: 8}"), NULL, "r.yaml:3:3: resize: max_size 8 must exceed"},
    {AROUND("resize: {size: 8, mode: nearest, antialias: true}"), NULL, "antialias"},
    {AROUND("resize: {size: 8, mode: lanczos, antialias: false}"), NULL, "leave antialias out"},
    {AROUND("resize: {size: 8, mode: area, align_corners: true}"), NULL, "with mode area"},
    {AROUND("smart_resize: {max_pixels: 3000}"), NULL, "min_pixels 3136 must not exceed"},
    {AROUND("resize: {size: {1: 8}}"), NULL, "rise from 0"},
    {AROUND("resize: {size: {0: 8, 5: 0}}"), NULL, "from 1 to 16384, not 0"},
    {AROUND("random_resize: {range: [9, 8]}"), NULL, "smaller first"},
    {AROUND("random_resize"), NULL, "either range"},
    {AROUND("random_resized_crop: {size: 8, scale: [1, 0.5]}"), NULL, "smaller first"},
    {AROUND("normalize: {mean: [0.1, 0.2]}"), NULL, "mean has 2 values, but images have 3"},
    {AROUND("normalize: {mean: 123.7}"), NULL, "divide mean and std by 255"},
    {AROUND("random_resized_crop: {size: 8, scale: [8, 100]}"), NULL, "cannot start at 8"},
    {AROUND("random_resized_crop: {size: 8, scale: (0.1, 1)}"), NULL, "a list is written in [ ]"},
    {"source: /data\n" AROUND("flip"), "source.path=x", "r.yaml:1:9: source must be a map"},
    {AROUND("normalize\n- flip"), NULL, "r.yaml:4:3: 'flip' cannot follow 'normalize'"},
    {AROUND("batch"), NULL, "only one 'batch'"},
    {AROUND("flatten"), NULL, "needs 'batch' before it"},
    {AROUND("flip: {id: a}\n- flip: {id: a}"), NULL, "two stages have the id 'a'"},
    {AROUND("normalize"), "batch.dtype=uint8", "uint8 cannot hold"},
    {"stages: [flip, batch]", NULL, "first stage must be 'decode'"},
    {"stages: [decode, flip]", NULL, "need a 'batch'"},
    {"stages: [decode, batch, flatten: {start_axis: 2, stop_axis: 1}]", NULL, "flatten: "},
    {TWO_FLIPS, "flip.p=1", "ambiguous; it matches flip.p (line 3), up.p (line 4)"},
    {TWO_FLIPS, "size=1", "matches resize.size (line 5), batch.size (line 6)"},
    {TWO_FLIPS, "bach.size=1", "--set bach.size=1: the recipe has no key or stage 'bach'; did"},
    {TWO_FLIPS, "batch.size=x", "--set batch.size=x: size must be a whole number"},
    {TWO_FLIPS, "pillow=11", "pillow must be from 12 to 13, not 11"},
    {TWO_FLIPS, "batch.size", "KEY=VALUE"},
    {TWO_FLIPS, "batch=3", "as in batch.size"},
    {TWO_FLIPS, "stages.0.size=3", "stages must be a map"},
    {TWO_FLIPS, "stages=[flop]", "no stage 'flop'"},
};

static void each_fault_is_named_and_placed(void **state)
{
    (void)state;
    for (size_t i = 0; i < FL_COUNT(faults); i++) {
        fl_recipe *recipe;
        fl_error err;
        if (load_recipe(faults[i].yaml, faults[i].override, &recipe, &err) == FL_OK)
            fail_msg("accepted, instead of \"%s\"", faults[i].words);
        assert_fails(err.status, FL_ERR_VALUE, faults[i].words);
        assert_null(recipe);
    }
}

static void nesting_and_aliases_are_limited(void **state)
{
    (void)state;
    static char yaml[100000];
    fl_recipe *recipe;
    fl_error err;
    memset(yaml, '[', sizeof yaml - 1);
    assert_fails(load_recipe(yaml, NULL, &recipe, &err), FL_ERR_VALUE, "limit of 32 levels");

    int used = snprintf(yaml, sizeof yaml, "a0: &a0 [x, x]\n");
    for (int i = 1; i < 28; i++)
        used += snprintf(yaml + used, sizeof yaml - used, "a%d: &a%d [*a%d, *a%d]\n", i, i, i - 1,
                         i - 1);
    assert_fails(load_recipe(yaml, NULL, &recipe, &err), FL_ERR_VALUE, "limit of 1048576 values");
}

static uint64_t fingerprint(const char *yaml, const char *override)
{
    fl_recipe *recipe;
    fl_error err;
    assert_ok(load_recipe(yaml, override, &recipe, &err));
    uint64_t result = recipe->fingerprint;
    fl_recipe_destroy(&recipe);
    return result;
}

static const char plain[] = "sampler: {shuffle: true}\n" AROUND("random_resized_crop: {size: 8}");

static void spelling_and_config_leave_the_fingerprint_alone(void **state)
{
    (void)state;
    static const char *const spellings[] = {
        "\xef\xbb\xbf---\r\nsampler:\r\n  shuffle: Yes # order\r\nstages:\r\n  - decode:\r\n"
        "  - random_resized_crop:\r\n      size: [8, 8.0]\r\n  - batch: {}\r\n...\r\n---\r\n",
        "{\"stages\": [\"decode\", {\"random_resized_crop\": \"8\", \"id\": \"crop\"}, \"batch\"],"
        " \"sampler\": {\"shuffle\": true}, \"source\": null}",
        "sampler: {shuffle: on}\n"
        "stages: [decode, random_resized_crop: {size: {0: &side 8}}, batch: *side]",
    };
    static const char *const overrides[] = {
        "seed=9",      "batch.size=3",    "last_batch=drop",
        "device=auto", "source.path=/x",  "on_bad_sample=replace",
        "dtype=uint8", "mode=[bilinear]", "ratio=[0.75, 1.3333333333333333]",
        "version=1",   "pillow=12",
    };
    for (size_t i = 0; i < FL_COUNT(spellings); i++)
        assert_int_equal(fingerprint(spellings[i], NULL), fingerprint(plain, NULL));
    for (size_t i = 0; i < FL_COUNT(overrides); i++)
        assert_int_equal(fingerprint(plain, overrides[i]), fingerprint(plain, NULL));
}

static void whatever_changes_bytes_changes_the_fingerprint(void **state)
{
    (void)state;
    static const char *const overrides[] = {
        NULL,
        "shuffle=false",
        "on_bad_sample=blank",
        "decode.channels=1",
        "random_resized_crop.size=[8, 9]",
        "random_resized_crop.size=[9, 8]",
        "random_resized_crop.size={0: 8, 2: 9}",
        "random_resized_crop.size={0: 8, 3: 9}",
        "scale=[0.09, 1]",
        "mode=[bilinear, bicubic]",
        "antialias=false",
        "layout=nhwc",
        "dtype=float32",
        "stages=[decode, random_resized_crop: 8, flip, batch]",
        "stages=[decode, flip, random_resized_crop: 8, batch]",
    };
    uint64_t seen[FL_COUNT(overrides)];
    for (size_t i = 0; i < FL_COUNT(overrides); i++) {
        seen[i] = fingerprint(plain, overrides[i]);
        for (size_t earlier = 0; earlier < i; earlier++)
            assert_int_not_equal(seen[i], seen[earlier]);
    }
}

static void an_id_names_one_of_two_stages(void **state)
{
    (void)state;
    assert_int_equal(
        fingerprint(TWO_FLIPS, "up.p=1"),
        fingerprint("stages: [decode, flip, flip: {p: 1, axis: vertical}, resize: 8, batch]",
                    NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        source_test(each_fault_is_named_and_placed),
        source_test(nesting_and_aliases_are_limited),
        source_test(spelling_and_config_leave_the_fingerprint_alone),
        source_test(whatever_changes_bytes_changes_the_fingerprint),
        source_test(an_id_names_one_of_two_stages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
