/* WebDataset's layout: a.jpg and a.cls are the image and the label of the sample a. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/source/labels.h"
#include "pipeline/source/masks.h"
#include "pipeline/source/names.h"
#include "pipeline/source/shards.h"

typedef struct {
    const fl_member *member;
    size_t key_length;
} keyed_member;

typedef struct {
    const fl_member *first, *image, *label, *mask;
} sample_members;

typedef struct {
    fl_listing *listing;
    const char *image_extension, *label_extension;
    fl_labels labels;
    fl_buffer keyed;   /* of keyed_member, for one shard */
    fl_buffer samples; /* of sample_members, for one shard */
} grouping;

static size_t key_length(const char *name)
{
    const char *base = fl_name_base(name);
    return base - name + strcspn(base, ".");
}

static int compare_keys(const keyed_member *a, const keyed_member *b)
{
    int order = memcmp(a->member->name, b->member->name, FL_MIN(a->key_length, b->key_length));
    return order ? order : (a->key_length > b->key_length) - (a->key_length < b->key_length);
}

static int compare_keys_then_places(const void *left, const void *right)
{
    const keyed_member *a = left, *b = right;
    int order = compare_keys(a, b);
    return order ? order : a->member < b->member ? -1 : 1;
}

static int compare_places(const void *a, const void *b)
{
    return ((const sample_members *)a)->first < ((const sample_members *)b)->first ? -1 : 1;
}

/* 2 if the member's whole extension is the one wanted, 1 if its end is, as in a.seg.png, or 0. */
static int fitness(const keyed_member *keyed, const char *wanted)
{
    const char *extension = keyed->member->name + keyed->key_length;
    if (!(wanted ? fl_name_has_extension(extension, wanted) : fl_name_is_image(extension)))
        return 0;
    bool is_whole = wanted ? strcasecmp(extension + 1, wanted) == 0 : !strchr(extension + 1, '.');
    return is_whole ? 2 : 1;
}

/* The fittest of one key's members other than `taken`, or NULL. */
static fl_status pick(const keyed_member *group, size_t count, const char *wanted,
                      const fl_member *taken, const fl_member **picked, fl_error *err)
{
    const fl_member *rival = NULL;
    int best = 0;
    *picked = NULL;
    for (size_t i = 0; i < count; i++) {
        int fit = group[i].member == taken ? 0 : fitness(&group[i], wanted);
        if (fit > best) {
            best = fit;
            *picked = group[i].member;
            rival = NULL;
        } else if (fit == best && fit > 0) {
            rival = group[i].member;
        }
    }
    if (rival)
        return fl_fail(err, FL_ERR_VALUE,
                       "%s and %s belong to one sample, whose key ends at the first dot; choose by "
                       "extension with source.columns, such as [jpg, cls], or rename them",
                       (*picked)->name, rival->name);
    return FL_OK;
}

static void omit(fl_listing *listing, fl_omission_kind kind, const fl_shard *shard,
                 const fl_member *member)
{
    char place[PATH_MAX];
    snprintf(place, sizeof place, "%s in %s", member->name, fl_name_base(shard->path));
    fl_listing_omit(listing, kind, place);
}

static fl_status take_group(grouping *g, const fl_shard *shard, const keyed_member *group,
                            size_t count, fl_error *err)
{
    sample_members sample = {.first = group->member};
    const char *mask_extension = g->listing->opts->mask_column;
    if (mask_extension)
        FL_TRY(pick(group, count, mask_extension, NULL, &sample.mask, err));
    FL_TRY(pick(group, count, g->image_extension, sample.mask, &sample.image, err));
    if (g->label_extension)
        FL_TRY(pick(group, count, g->label_extension, NULL, &sample.label, err));
    if (!sample.image && (sample.label || sample.mask))
        omit(g->listing, FL_OMIT_NO_IMAGE, shard, sample.label ? sample.label : sample.mask);
    else if (sample.image && g->label_extension && !sample.label)
        omit(g->listing, FL_OMIT_NO_LABEL, shard, sample.image);
    else if (sample.image && mask_extension && !sample.mask)
        omit(g->listing, FL_OMIT_NO_MASK, shard, sample.image);
    else if (sample.image)
        return fl_buffer_append(&g->samples, &sample, sizeof sample, err);
    return FL_OK;
}

static fl_status group_members(grouping *g, const fl_shard *shard, fl_error *err)
{
    FL_TRY(
        fl_buffer_resize(&g->keyed, fl_tar_index_size(&shard->index) * sizeof(keyed_member), err));
    FL_TRY(fl_buffer_resize(&g->samples, 0, err));
    keyed_member *keyed = (keyed_member *)g->keyed.data;
    size_t count = 0;
    for (size_t i = 0; i < fl_tar_index_size(&shard->index); i++) {
        const fl_member *member = fl_tar_index_member(&shard->index, i);
        if (member->kind == FL_MEMBER_FILE)
            keyed[count++] = (keyed_member){member, key_length(member->name)};
    }
    qsort(keyed, count, sizeof *keyed, compare_keys_then_places);
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && compare_keys(&keyed[start], &keyed[end]) == 0)
            end++;
        FL_TRY(take_group(g, shard, keyed + start, end - start, err));
    }
    return FL_OK;
}

static fl_status add_sample(grouping *g, const fl_shard *shard, const sample_members *sample,
                            fl_error *err)
{
    const fl_member *label = sample->label;
    if (label && label->size > FL_MAX_LABEL_BYTES)
        return fl_fail(err, FL_ERR_VALUE, "%s: a label is over %d bytes long", label->name,
                       FL_MAX_LABEL_BYTES);
    fl_texts cells = label ? (fl_texts){1, &label->text} : (fl_texts){0};
    if (fl_labels_add_sample(&g->labels, sample->image->name, cells, err) != FL_OK)
        return fl_error_context(err, "%s", (label ? label : sample->image)->name);
    const fl_member *mask = sample->mask;
    if (mask)
        FL_TRY(fl_listing_add_mask(g->listing, mask->name,
                                   &(fl_extent){shard->path, mask->offset, mask->size}, err));
    return fl_shard_add_extent(g->listing, shard, sample->image, err);
}

/* In the order in which the keys first appear, as reading the shard through would give them. */
static fl_status add_shard(grouping *g, const fl_shard *shard, fl_error *err)
{
    FL_TRY(group_members(g, shard, err));
    sample_members *samples = (sample_members *)g->samples.data;
    size_t count = g->samples.size / sizeof *samples;
    qsort(samples, count, sizeof *samples, compare_places);
    for (size_t i = 0; i < count; i++)
        FL_TRY(add_sample(g, shard, &samples[i], err));
    return FL_OK;
}

fl_status fl_shards_list_by_key(fl_listing *listing, const fl_shard *shards, size_t count,
                                const char *image_extension, const char *label_extension,
                                fl_error *err)
{
    listing->root = "";
    grouping g = {listing, image_extension, label_extension};
    fl_status status = fl_labels_start(&g.labels, listing, err);
    for (size_t i = 0; i < count && status == FL_OK; i++)
        if (add_shard(&g, &shards[i], err) != FL_OK)
            status = fl_error_context(err, "shard %s", shards[i].path);
    if (status == FL_OK)
        status = fl_labels_settle(&g.labels, err);

    fl_labels_free(&g.labels);
    fl_buffer_free(&g.keyed);
    fl_buffer_free(&g.samples);
    return status;
}
