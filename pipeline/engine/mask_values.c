#include "pipeline/engine/mask_values.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* Counting */

static void add_count(fl_mask_values *values, fl_mask_value_count more)
{
    int low = 0;
    for (int high = values->count; low < high;) {
        int middle = (low + high) / 2;
        if (values->at[middle].value < more.value)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < values->count && values->at[low].value == more.value) {
        values->at[low].pixels += more.pixels;
        values->at[low].masks += more.masks;
        return;
    }
    values->has_more |= values->count == FL_MAX_COUNTED_VALUES;
    if (low == FL_MAX_COUNTED_VALUES)
        return;
    values->count = FL_MIN(values->count + 1, FL_MAX_COUNTED_VALUES);
    memmove(values->at + low + 1, values->at + low, (values->count - low - 1) * sizeof more);
    values->at[low] = more;
}

/* Adds to the values of one mask. */
static void count_pixels(const fl_mask_rule *rule, const fl_patch *pixels, fl_mask_values *values)
{
    values->pixels += (int64_t)pixels->rect.height * pixels->rect.width;
    for (int y = 0; y < pixels->rect.height; y++) {
        for (int x = 0; x < pixels->rect.width;) {
            fl_mask_run run = fl_mask_run_at(rule, pixels, y, x);
            add_count(values, (fl_mask_value_count){run.value, run.length});
            x += run.length;
        }
    }
    for (int i = 0; i < values->count; i++)
        values->at[i].masks = 1;
}

fl_status fl_mask_values_count(fl_decoder *decoder, const fl_decode_opts *mask_opts,
                               const fl_sample_file *file, fl_mask_values *values, fl_error *err)
{
    *values = (fl_mask_values){0};
    fl_status status = fl_sample_file_probe(file, decoder, mask_opts, &(fl_size){0}, err);
    for (int piece = 0; status == FL_OK && piece < fl_decoder_count_pieces(decoder); piece++) {
        fl_patch pixels;
        if ((status = fl_decoder_read_mask_values(decoder, piece, &pixels, err)) == FL_OK)
            count_pixels(mask_opts->mask, &pixels, values);
    }
    fl_decoder_close(decoder);
    return status;
}

void fl_mask_values_add(fl_mask_values *total, const fl_mask_values *values)
{
    for (int i = 0; i < values->count; i++)
        add_count(total, values->at[i]);
    total->has_more |= values->has_more;
    total->pixels += values->pixels;
}

/* The check at start */

/* The masks are decoded outside the memory budget and delay the start, so their pixels are limited
 * too. Of a scene's mask only some evenly spaced pieces are tried. */
enum { PROBED_MASKS = 8, PROBED_PIECES = 4, PROBED_PIXELS = 1 << 24 };

/* More labels than a few masks of any known dataset have, and fewer than soft edges give. */
enum { MANY_VALUES = 200 };

enum { WHITE = 255 };

typedef struct {
    const fl_pipeline *pipeline;
    const fl_field *field;
    fl_decoder *decoder, *color_decoder;
    fl_sample_file file;
    fl_mask_values one, all;
    int decoded, unusable, missing;
    int64_t lossy; /* a sample whose mask is, or -1 */
    fl_error first_unusable, first_missing;
    uint32_t colors[UINT8_MAX + 1]; /* that each stored value has had, or 0 */
    int recolored;                  /* a stored value that has had two, or -1 */
} mask_probe;

static const char *locate(const mask_probe *p, int64_t index, char path[PATH_MAX])
{
    return fl_dataset_locate(p->pipeline->dataset, p->field->column, index, path, PATH_MAX);
}

static void note_unusable(mask_probe *p, int64_t index)
{
    const fl_mask_rule *rule = &p->field->rule;
    for (int i = 0; i < p->one.count; i++) {
        if (fl_mask_label_of(rule, p->one.at[i].value) >= 0)
            continue;
        char path[PATH_MAX];
        if (p->unusable++ == 0) {
            fl_mask_refuse_value(rule, p->one.at[i].value, &p->first_unusable);
            fl_error_context(&p->first_unusable, "%.400s", locate(p, index, path));
        }
        return;
    }
}

/* Tools that save a palette image often number only the colors that the file uses. An index then
 * means another class in each file. */
static fl_status note_colors(mask_probe *p, int piece, const fl_patch *stored, fl_error *err)
{
    static const fl_mask_entry black = {FL_MASK_COLOR};
    static const fl_mask_rule by_color = {.table = {1, &black}};
    fl_decode_opts opts = fl_decode_opts_for_masks(p->pipeline->recipe->format.decode, &by_color);
    fl_patch colors;
    FL_TRY(fl_sample_file_probe(&p->file, p->color_decoder, &opts, &(fl_size){0}, err));
    FL_TRY(fl_decoder_read_mask_values(p->color_decoder, piece, &colors, err));
    for (int y = 0; y < stored->rect.height; y++) {
        for (int x = 0; x < stored->rect.width;) {
            fl_mask_run run = fl_mask_run_at(&p->field->rule, stored, y, x);
            uint32_t color = fl_mask_run_at(&by_color, &colors, y, x).value;
            x += run.length;
            if (run.value > UINT8_MAX)
                continue;
            if (p->colors[run.value] && p->colors[run.value] != color)
                p->recolored = (int)run.value;
            p->colors[run.value] = color;
        }
    }
    return FL_OK;
}

static fl_status probe_piece(mask_probe *p, int piece, fl_error *err)
{
    const fl_mask_rule *rule = &p->field->rule;
    fl_patch pixels;
    FL_TRY(fl_decoder_read_mask_values(p->decoder, piece, &pixels, err));
    count_pixels(rule, &pixels, &p->one);
    bool may_be_indices =
        fl_mask_rule_takes_stored_values(rule) && fl_decoder_has_palette(p->decoder);
    return may_be_indices ? note_colors(p, piece, &pixels, err) : FL_OK;
}

static void note_lossy(mask_probe *p, int64_t index)
{
    if (p->lossy < 0 && fl_decoder_is_lossy(p->decoder))
        p->lossy = index;
}

static fl_status probe_mask(mask_probe *p, int64_t index, fl_error *err)
{
    const fl_mask_rule *rule = &p->field->rule;
    fl_decode_opts opts = fl_decode_opts_for_masks(p->pipeline->recipe->format.decode, rule);
    FL_TRY(fl_sample_file_read(&p->file, p->pipeline->dataset, p->field->column, index,
                               FL_READ_FOR_PIXELS, err));
    FL_TRY(fl_sample_file_probe(&p->file, p->decoder, &opts, &(fl_size){0}, err));
    note_lossy(p, index);
    int64_t pieces = fl_decoder_count_pieces(p->decoder), count = FL_MIN(pieces, PROBED_PIECES);
    fl_rect largest = fl_decoder_piece(p->decoder, 0);
    if (p->all.pixels + count * largest.height * largest.width > PROBED_PIXELS)
        return FL_OK;
    p->one = (fl_mask_values){0};
    for (int64_t i = 0; i < count; i++)
        FL_TRY(probe_piece(p, (int)((2 * i + 1) * pieces / (2 * count)), err));
    note_lossy(p, index); /* only its tiles say so of a TIFF with WebP or LERC */
    fl_mask_values_add(&p->all, &p->one);
    p->decoded++;
    note_unusable(p, index);
    return FL_OK;
}

static bool is_black_and_white(const fl_mask_values *values, uint32_t white)
{
    return values->count > 0 && values->at[values->count - 1].value == white &&
           (values->count == 1 || (values->count == 2 && values->at[0].value == 0));
}

/* Saving grey labels as a GIF, or through a PNG optimizer, moves them into a palette. Gives an
 * index whose grey is another number, or -1 if there is none or the palette is not of that kind. */
static int find_renumbered_grey(const mask_probe *p)
{
    int found = -1;
    for (int index = UINT8_MAX; index >= 0; index--) {
        uint8_t level = (uint8_t)p->colors[index];
        if (p->colors[index] && p->colors[index] != fl_mask_color(level, level, level))
            return -1;
        if (p->colors[index] && level != index && !(index == 1 && level == WHITE))
            found = index;
    }
    return found;
}

/* Whether the masks hold several values, and the rule gives them all the same label. */
static bool have_one_label(const mask_probe *p)
{
    const fl_mask_rule *rule = &p->field->rule;
    for (int i = 1; i < p->all.count; i++)
        if (fl_mask_label_of(rule, p->all.at[i].value) != fl_mask_label_of(rule, p->all.at->value))
            return false;
    return p->all.count > 1 && !p->all.has_more;
}

/* Of the table, or else of the masks that were tried. */
static int largest_label(const mask_probe *p)
{
    const fl_mask_rule *rule = &p->field->rule;
    if (!fl_mask_rule_keeps_values(rule))
        return rule->table.largest_label;
    return p->all.count > 0 ? (int)p->all.at[p->all.count - 1].value : 0;
}

static void warn_of_stored_values(const mask_probe *p)
{
    const fl_log *log = &p->pipeline->log;
    int index = find_renumbered_grey(p);
    if (index >= 0)
        fl_log_warning(log,
                       "the masks have a palette of greys, and the grey %s arrives as its index, "
                       "%d; if the greys mark the classes, list them in mask_labels, as in "
                       "{\"0,0,0\": 0, \"7,7,7\": 7}, or set {0-255: 0-255} to keep the indices",
                       fl_mask_value_describe(p->colors[index]).text, index);
    else if (p->field->fill == WHITE && is_black_and_white(&p->all, WHITE))
        fl_log_warning(log,
                       "the masks seem to hold only 0 and 255, and 255 is also mask_fill, so a "
                       "loss that ignores padding ignores the objects; set mask_labels: "
                       "{0: 0, 255: 1}, or {0-255: 0-255} to keep the values");
    else if (is_black_and_white(&p->all, UINT16_MAX))
        fl_log_warning(log,
                       "the masks seem to hold only 0 and 65535; for two classes set mask_labels: "
                       "{0: 0, 65535: 1}, or {0-65535: 0-65535} to keep the values");
    else if (p->all.count > MANY_VALUES && largest_label(p) <= UINT8_MAX)
        fl_log_warning(log,
                       "the masks hold over %d different values, as soft edges give; for two "
                       "classes set mask_threshold: 128, or mask_labels: {0-255: 0-255} to keep "
                       "the values",
                       MANY_VALUES);
}

static void warn_of_values(const mask_probe *p)
{
    const fl_log *log = &p->pipeline->log;
    const fl_mask_rule *rule = &p->field->rule;
    bool has_threshold = rule->threshold > 0;
    if (p->field->fill == WHITE && largest_label(p) > WHITE &&
        !is_black_and_white(&p->all, UINT16_MAX))
        fl_log_warning(log,
                       "the masks have labels above 255, so the label of padding, 255, may also be "
                       "a class; set mask_fill to a label that no class has, such as 65535");
    /* Whoever lists every value has settled what they mean. */
    if (fl_mask_rule_takes_stored_values(rule) && rule->table.count > UINT8_MAX)
        return;
    char path[PATH_MAX];
    if (p->lossy >= 0 && !has_threshold)
        fl_log_warning(log,
                       "%.400s is a JPEG or another lossy file, whose noise turns into wrong "
                       "labels in a mask; for two classes set mask_threshold: 128, and otherwise "
                       "save the masks as PNG from their originals",
                       locate(p, p->lossy, path));
    else if (p->recolored >= 0)
        fl_log_warning(log,
                       "the masks' palettes differ: the index %d has one color in one file and "
                       "another in the next; if the colors mark the classes, list them in "
                       "mask_labels, as in {\"0,0,0\": 0, \"128,0,0\": 1}, or set "
                       "{0-255: 0-255} to keep the indices",
                       p->recolored);
    else if ((has_threshold || rule->table.has_default) && have_one_label(p))
        fl_log_warning(log,
                       "the masks that were tried hold values from %s to %s, but %s gives them all "
                       "the label %d; `feedline check --files` lists what the masks hold",
                       fl_mask_value_describe(p->all.at->value).text,
                       fl_mask_value_describe(p->all.at[p->all.count - 1].value).text,
                       has_threshold ? "mask_threshold" : "mask_labels",
                       fl_mask_label_of(rule, p->all.at->value));
    else if (!has_threshold && rule->table.count == 0)
        warn_of_stored_values(p);
}

/* Turns the fault in `err` into a warning, unless it should stop the pipeline from opening. */
static fl_status refuse_or_warn(const mask_probe *p, bool is_fatal, fl_error *err)
{
    if (is_fatal && !p->pipeline->config.accepts_unusable_files)
        return err->status;
    fl_log_warning(&p->pipeline->log, "%s", err->message);
    return FL_OK;
}

/* Allowing missing files would blank every sample, so this names the options that find masks. */
static fl_status report_all_missing(const mask_probe *p, fl_error *err)
{
    const fl_source_opts *source = &p->pipeline->recipe->source;
    fl_error_set(err, FL_ERR_MISSING, "none of the masks that were tried exists: %s",
                 p->first_missing.message);
    if (source->mask_column)
        fl_error_append(err, "; the paths of source.mask_column start from source.masks, or else "
                             "from source.root");
    else
        fl_error_append(err, "; a mask lies under source.masks and has its image's name, with "
                             "source.mask_suffix in place of the extension. If the images have an "
                             "ending that the masks lack, give it in source.image_suffix");
    return refuse_or_warn(p, !source->allow_missing, err);
}

static fl_status probe_masks(mask_probe *p, fl_error *err)
{
    const fl_pipeline *pipeline = p->pipeline;
    int64_t count = FL_MIN(pipeline->sampler.size, PROBED_MASKS);
    for (int64_t i = 0; i < count; i++) {
        int64_t index = i * pipeline->sampler.size / count;
        fl_status status = probe_mask(p, index, err);
        if (status == FL_ERR_MEMORY)
            return status;
        char path[PATH_MAX];
        if (status == FL_ERR_MISSING && p->missing++ == 0) {
            fl_error_context(err, "%.400s", locate(p, index, path));
            p->first_missing = *err;
        }
    }
    if (p->missing > 0 && p->missing == count)
        return report_all_missing(p, err);
    if (p->unusable == 0) {
        warn_of_values(p);
        return FL_OK;
    }
    fl_error_set(err, FL_ERR_VALUE,
                 "%d of %d masks that were tried cannot be used: %s; `feedline check --files` "
                 "lists what the masks hold",
                 p->unusable, p->decoded, p->first_unusable.message);
    return refuse_or_warn(p, 2 * p->unusable > p->decoded, err);
}

static fl_status check_field(const fl_pipeline *pipeline, int field, fl_error *err)
{
    mask_probe *p = malloc(sizeof *p);
    if (!p)
        return fl_fail_memory(err);
    *p = (mask_probe){.pipeline = pipeline,
                      .field = &pipeline->schema.fields[field],
                      .decoder = fl_decoder_new(),
                      .color_decoder = fl_decoder_new(),
                      .lossy = -1,
                      .recolored = -1};
    fl_status status = p->decoder && p->color_decoder ? probe_masks(p, err) : fl_fail_memory(err);
    fl_decoder_destroy(&p->decoder);
    fl_decoder_destroy(&p->color_decoder);
    fl_sample_file_free(&p->file);
    free(p);
    return status;
}

fl_status fl_masks_check_at_start(const fl_pipeline *pipeline, fl_error *err)
{
    for (int i = 0; i < pipeline->schema.count; i++) {
        const fl_field_type *type = pipeline->schema.fields[i].type;
        if (type == &fl_field_mask || type == &fl_field_paired_mask)
            FL_TRY(check_field(pipeline, i, err));
    }
    return FL_OK;
}
