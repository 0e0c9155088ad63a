/* WebDataset's layout: a.jpg and a.cls are the image and the label of the sample a.
 *
 * While each name occurs once in a shard, a key's members are one sample wherever they lie. A name
 * can recur for two reasons, and pairing by the wrong one would give wrong labels:
 *
 * - The writer used a key again. Then members that lie side by side are a sample, as they are to
 *   WebDataset's readers. This is assumed if any image's name recurs in the shard, or if the shard
 *   is truncated, since the image after its last label may be lost.
 * - `tar -r` appended a corrected label or mask. Then the last one counts, as when unpacking. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/layouts/labels.h"
#include "pipeline/dataset/layouts/shards/shards.h"
#include "pipeline/dataset/layouts/sidecars.h"
#include "pipeline/dataset/listing/fingerprint.h"
#include "pipeline/storage/names.h"
#include "pipeline/support/compare.h"

typedef struct {
    const fl_member *member;
    size_t key_length;
    size_t run; /* the same for members of one key that lie side by side */
} keyed_member;

typedef struct {
    const fl_member *first, *image, *label, *mask;
    const keyed_member *group; /* all its members */
    size_t count;
} sample_members;

typedef struct {
    fl_builder *builder;
    const char *image_extension, *label_extension;
    const char *label_key; /* within the label's JSON, or NULL */
    fl_labels labels;
    fl_buffer keyed;   /* of keyed_member, for one shard */
    fl_buffer samples; /* of sample_members, for one shard */
    bool reuses_keys;  /* that shard does */
} grouping;

static size_t key_length(const char *name)
{
    const char *base = fl_name_base(name);
    return base - name + strcspn(base, ".");
}

static int compare_keys(const keyed_member *a, const keyed_member *b)
{
    int order = memcmp(a->member->name, b->member->name, FL_MIN(a->key_length, b->key_length));
    return order ? order : FL_COMPARE(a->key_length, b->key_length);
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

/* The fittest of one key's members other than `taken`, or NULL. The partners of `opts`, which may
 * be NULL, are passed over unless exactly their extension is wanted. */
static fl_status pick(const fl_source_opts *opts, const keyed_member *group, size_t count,
                      const char *wanted, const fl_member *taken, const fl_member **picked,
                      fl_error *err)
{
    const fl_member *rival = NULL;
    int best = 0;
    *picked = NULL;
    for (size_t i = 0; i < count; i++) {
        if (group[i].member == taken)
            continue;
        int fit = fitness(&group[i], wanted);
        if (opts && !(wanted && fit == 2) && fl_is_partner(opts, group[i].member->name))
            continue;
        /* Release 0.1.0 did not know AVIF, so another image that fits as well is still taken. */
        fit = 2 * fit - (fit > 0 && fl_name_has_extension(group[i].member->name, "avif"));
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

static void omit(fl_builder *builder, fl_omission_kind kind, const fl_shard *shard,
                 const fl_member *member)
{
    char place[PATH_MAX];
    snprintf(place, sizeof place, "%s in %s", member->name, fl_name_base(shard->file->path));
    fl_builder_omit(builder, kind, place);
}

static fl_status pick_members(const grouping *g, const keyed_member *group, size_t count,
                              sample_members *sample, fl_error *err)
{
    *sample = (sample_members){.first = group->member, .group = group, .count = count};
    const char *mask_extension = g->builder->opts->mask_column;
    if (mask_extension)
        FL_TRY(pick(NULL, group, count, mask_extension, NULL, &sample->mask, err));
    FL_TRY(pick(g->builder->opts, group, count, g->image_extension, sample->mask, &sample->image,
                err));
    if (g->label_extension)
        FL_TRY(pick(NULL, group, count, g->label_extension, NULL, &sample->label, err));
    return FL_OK;
}

/* The member that holds the sample's value in a declared column, or NULL. */
static const fl_member *find_value(const sample_members *sample, const char *suffix)
{
    const fl_member *found = NULL;
    for (const keyed_member *at = sample->group; at < sample->group + sample->count; at++) {
        if (fl_is_sidecar_of(at->member->name, sample->image->name, suffix))
            return at->member;
        if (fitness(at, suffix + (*suffix == '.')) == 2)
            found = at->member;
    }
    return found;
}

static bool is_complete(const grouping *g, const sample_members *sample)
{
    return sample->image && (sample->label || !g->label_extension) &&
           (sample->mask || !g->builder->opts->mask_column);
}

static fl_status take_sample(grouping *g, const fl_shard *shard, const sample_members *sample,
                             fl_error *err)
{
    if (is_complete(g, sample))
        return fl_buffer_append(&g->samples, sample, sizeof *sample, err);
    for (size_t i = 0; !sample->image && i < sample->count; i++) {
        if (fl_name_is_other_image(sample->group[i].member->name)) {
            omit(g->builder, FL_OMIT_OTHER_FORMAT, shard, sample->group[i].member);
            break;
        }
    }
    if (sample->image)
        omit(g->builder, g->label_extension && !sample->label ? FL_OMIT_NO_LABEL : FL_OMIT_NO_MASK,
             shard, sample->image);
    else if (sample->label || sample->mask)
        omit(g->builder, FL_OMIT_NO_IMAGE, shard, sample->label ? sample->label : sample->mask);
    return FL_OK;
}

static bool have_one_name(const keyed_member *a, const keyed_member *b)
{
    return strcmp(a->member->name, b->member->name) == 0;
}

/* How many members there are before a name recurs, which starts the next sample. */
static size_t sample_length(const keyed_member *run, size_t count)
{
    for (size_t end = 1; end < count; end++)
        for (size_t i = 0; i < end; i++)
            if (run[i].member->recurs && have_one_name(&run[i], &run[end]))
                return end;
    return count;
}

static bool is_cut_off_after(const fl_shard *shard, const fl_member *member)
{
    return shard->index.is_damaged &&
           member == fl_tar_index_member(&shard->index, fl_tar_index_size(&shard->index) - 1);
}

/* Takes the samples of one key that follow each other with nothing between them. One missing member
 * would pair every later image with its neighbour's label, so each sample must be complete and
 * start with the same name. */
static fl_status take_run(grouping *g, const fl_shard *shard, const keyed_member *run, size_t count,
                          fl_error *err)
{
    bool has_complete = false, is_regular = true;
    for (size_t start = 0, length; start < count; start += length) {
        length = sample_length(run + start, count - start);
        bool is_cut_off = is_cut_off_after(shard, run[start + length - 1].member);
        sample_members sample;
        FL_TRY(pick_members(g, run + start, length, &sample, err));
        has_complete |= is_complete(g, &sample);
        is_regular &= have_one_name(run, run + start) && (is_complete(g, &sample) || is_cut_off);
        if (g->builder->field_count > 0)
            is_regular &= length == sample_length(run, count) || is_cut_off;
        FL_TRY(take_sample(g, shard, &sample, err));
    }
    if (has_complete && !is_regular)
        return fl_fail(err, FL_ERR_VALUE,
                       "the key '%.*s' recurs, but its members do not pair up, so an image could "
                       "get another's label; write the shard again with a key for each sample",
                       (int)run->key_length, run->member->name);
    return FL_OK;
}

/* Members that lie apart from all others of their key can only be paired by their order. */
static fl_status take_reused_key(grouping *g, const fl_shard *shard, const keyed_member *group,
                                 size_t count, fl_error *err)
{
    bool is_scattered = true;
    for (size_t i = 1; i < count; i++)
        is_scattered &= group[i].run != group[i - 1].run;
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && (is_scattered || group[end].run == group[start].run))
            end++;
        FL_TRY(take_run(g, shard, group + start, end - start, err));
    }
    g->builder->correction = FL_CORRECTED_REPEATS;
    return FL_OK;
}

static bool is_wanted(const grouping *g, const keyed_member *keyed)
{
    const char *mask_extension = g->builder->opts->mask_column;
    return fitness(keyed, g->image_extension) ||
           (g->label_extension && fitness(keyed, g->label_extension)) ||
           (mask_extension && fitness(keyed, mask_extension)) ||
           fl_is_sidecar(g->builder, keyed->member->name);
}

/* Takes all the members of one key, and may drop some from `group`. */
static fl_status take_group(grouping *g, const fl_shard *shard, keyed_member *group, size_t count,
                            fl_error *err)
{
    bool is_reused = false;
    for (size_t i = 0; g->reuses_keys && i < count; i++)
        is_reused |= group[i].member->recurs && is_wanted(g, &group[i]);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (is_reused ? is_wanted(g, &group[i]) : !group[i].member->recurs)
            group[kept++] = group[i];
        else if (is_wanted(g, &group[i]))
            omit(g->builder, FL_OMIT_REPLACED, shard, group[i].member);
    }
    if (is_reused)
        return take_reused_key(g, shard, group, kept, err);
    sample_members sample;
    FL_TRY(pick_members(g, group, kept, &sample, err));
    return take_sample(g, shard, &sample, err);
}

/* If not, a folder such as #snapshot is only where the dataset lay. */
static bool has_file_outside_system_folders(const fl_shard *shard)
{
    for (size_t i = 0; i < fl_tar_index_size(&shard->index); i++) {
        const fl_member *member = fl_tar_index_member(&shard->index, i);
        if (member->kind == FL_MEMBER_FILE && !fl_name_is_system(member->name))
            return true;
    }
    return false;
}

/* Fills `keyed` with the shard's files, and gives their number. */
static size_t find_keys(grouping *g, const fl_shard *shard, keyed_member *keyed)
{
    const char *mask_extension = g->builder->opts->mask_column;
    g->reuses_keys = shard->index.is_damaged;
    bool omits_system_files = has_file_outside_system_folders(shard);
    size_t count = 0;
    for (size_t i = 0; i < fl_tar_index_size(&shard->index); i++) {
        const fl_member *member = fl_tar_index_member(&shard->index, i);
        if (member->kind != FL_MEMBER_FILE) {
            if (member->kind != FL_MEMBER_FOLDER)
                fl_shard_omit_link(g->builder, member);
            continue;
        }
        if (omits_system_files && fl_name_is_system(member->name)) {
            fl_builder_omit(g->builder, FL_OMIT_HIDDEN, member->name);
            continue;
        }
        keyed_member *next = &keyed[count++];
        *next = (keyed_member){.member = member, .key_length = key_length(member->name)};
        if (count > 1)
            next->run = next[-1].run + (compare_keys(next - 1, next) != 0);
        g->reuses_keys |= member->recurs && fitness(next, g->image_extension) &&
                          !(mask_extension && fitness(next, mask_extension));
    }
    return count;
}

static fl_status group_members(grouping *g, const fl_shard *shard, fl_error *err)
{
    FL_TRY(
        fl_buffer_resize(&g->keyed, fl_tar_index_size(&shard->index) * sizeof(keyed_member), err));
    FL_TRY(fl_buffer_resize(&g->samples, 0, err));
    keyed_member *keyed = (keyed_member *)g->keyed.data;
    size_t count = find_keys(g, shard, keyed);
    qsort(keyed, count, sizeof *keyed, compare_keys_then_places);
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && compare_keys(&keyed[start], &keyed[end]) == 0)
            end++;
        FL_TRY(take_group(g, shard, keyed + start, end - start, err));
    }
    return FL_OK;
}

/* The index keeps a label only up to its first NUL, so labels that are not text could all come out
 * the same. This knows UTF-16 by its mark, and binary files by their control characters. */
static bool is_text(const char *label)
{
    for (const unsigned char *at = (const unsigned char *)label; *at; at++)
        if (*at < ' ' && !strchr("\t\r\n", *at))
            return false;
    return strncmp(label, "\xff\xfe", 2) != 0 && strncmp(label, "\xfe\xff", 2) != 0;
}

static fl_status check_keyed_label(const grouping *g, const fl_member *label, fl_error *err)
{
    if (!is_text(label->text))
        return fl_fail(err, FL_ERR_VALUE,
                       "%s is no well-formed JSON object of up to %d bytes, or its '%s' is over %d "
                       "bytes long",
                       label->name, FL_MAX_JSON_LABEL_BYTES, g->label_key, FL_MAX_LABEL_BYTES);
    if (!*label->text && !g->builder->opts->blank_label)
        return fl_fail(err, FL_ERR_VALUE,
                       "%s has no value for the key '%s'; correct source.columns, or say what that "
                       "stands for in source.blank_label",
                       label->name, g->label_key);
    return FL_OK;
}

static fl_status check_label(const grouping *g, const fl_member *label, fl_error *err)
{
    bool is_json = fl_name_has_extension(label->name, "json");
    bool is_too_long = !g->label_key && label->size > FL_MAX_LABEL_BYTES;
    if (is_json && (*label->text == '{' || is_too_long))
        return fl_fail(err, FL_ERR_VALUE,
                       "%s: the label would be a whole JSON object; name a key within it in "
                       "source.columns, such as [%s, %s.label]",
                       label->name, g->builder->opts->columns.at[0],
                       g->builder->opts->columns.at[1]);
    if (g->label_key)
        return check_keyed_label(g, label, err);
    if (is_too_long)
        return fl_fail(err, FL_ERR_VALUE, "%s: a label is over %d bytes long", label->name,
                       FL_MAX_LABEL_BYTES);
    if (!is_text(label->text))
        return fl_fail(err, FL_ERR_VALUE,
                       "%s: the label is binary or UTF-16; write it as text in UTF-8", label->name);
    return FL_OK;
}

static fl_status add_sample(grouping *g, const fl_shard *shard, const sample_members *sample,
                            fl_error *err)
{
    const fl_member *label = sample->label;
    if (label)
        FL_TRY(check_label(g, label, err));
    if (fl_name_is_hidden(sample->image->name))
        g->builder->correction = "release 0.1.0 left out a shard's keys under dot folders";
    fl_texts cells = label ? (fl_texts){1, &label->text} : (fl_texts){0};
    if (fl_labels_add_sample(&g->labels, sample->image->name, cells, err) != FL_OK)
        return fl_error_context(err, "%s", (label ? label : sample->image)->name);
    if (sample->mask)
        FL_TRY(fl_shard_add_member(&g->builder->masks, shard, sample->mask, err));
    for (int i = 0; i < g->builder->field_count; i++) {
        fl_column_builder *column = &g->builder->fields[i];
        FL_TRY(fl_shard_add_member(column, shard, find_value(sample, column->name), err));
    }
    return fl_shard_add_image(g->builder, shard, sample->image, err);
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

/* Twins here are shards with the same names and labels in the same order. */
static fl_status find_twin_shards(fl_builder *builder, fl_error *err)
{
    uint64_t *hashes = malloc(fl_builder_container_count(builder) * sizeof *hashes);
    if (!hashes)
        return fl_fail_memory(err);
    const fl_extent *extents = (const fl_extent *)builder->images.extents.data;
    fl_listing view;
    fl_builder_view(builder, &view);
    size_t count = 0, size = fl_builder_size(builder);
    for (size_t start = 0, end = 0; start < size; start = end) {
        while (end < size && extents[end].container == extents[start].container)
            end++;
        hashes[count++] =
            fl_fingerprint_names(&view, (fl_selection){(int64_t)start, (int64_t)(end - start)});
    }
    qsort(hashes, count, sizeof *hashes, fl_compare_uint64);
    for (size_t i = 1; i < count; i++)
        builder->has_twin_shards |= hashes[i] == hashes[i - 1];
    free(hashes);
    return FL_OK;
}

fl_status fl_shards_list_by_key(fl_builder *builder, const fl_shard *shards, size_t count,
                                const char *image_extension, const char *label_extension,
                                fl_error *err)
{
    builder->root = "";
    grouping g = {
        .builder = builder, .image_extension = image_extension, .label_extension = label_extension};
    char extension[NAME_MAX + 1];
    if (label_extension) {
        g.label_key = fl_label_extension_split(label_extension, extension);
        g.label_extension = extension;
    }
    fl_status status = fl_labels_start(&g.labels, builder, err);
    for (size_t i = 0; i < count && status == FL_OK; i++)
        if (add_shard(&g, &shards[i], err) != FL_OK)
            status = fl_error_context(err, "shard %s", shards[i].file->path);
    if (status == FL_OK)
        status = fl_labels_finish(&g.labels, err);
    if (status == FL_OK)
        status = find_twin_shards(builder, err);

    fl_labels_free(&g.labels);
    fl_buffer_free(&g.keyed);
    fl_buffer_free(&g.samples);
    return status;
}
