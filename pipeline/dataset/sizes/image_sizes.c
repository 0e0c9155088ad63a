#include "pipeline/dataset/sizes/image_sizes.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/dataset/selection/values.h"
#include "pipeline/support/parallel.h"
#include "pipeline/support/text.h"
#include "pipeline/support/url.h"
#include "stages/fields/field.h"

enum { VALUE_BYTES = 4, REMOTE_THREADS = 64, COMPARED_SAMPLES = 16 };

/* The column */

static const char *const column_names[] = {"(upright size)", "(stored size)", NULL};

static const char *column_name(const fl_source_opts *opts)
{
    return column_names[opts->decode && !opts->decode->exif];
}

int fl_image_sizes_find_column(const fl_listing *listing, const fl_source_opts *opts)
{
    return fl_listing_find_inline(listing, column_name(opts));
}

bool fl_image_sizes_are_in(const fl_listing_column *column)
{
    return fl_text_find(column->name, column_names) >= 0;
}

bool fl_image_size_decode(fl_bytes value, fl_size *size)
{
    if (value.size != VALUE_BYTES)
        return false;
    *size = (fl_size){value.data[0] | value.data[1] << 8, value.data[2] | value.data[3] << 8};
    return size->height > 0 && size->width > 0;
}

/* Finding the sizes */

typedef struct {
    fl_header_reader header;
    fl_buffer stored, scratch, spelling;
} thread_state;

typedef struct {
    const fl_dataset *dataset;
    const fl_source_opts *opts;
    const fl_parts *parts;
    int column_count; /* 0 or 2 */
    fl_field_opts selectors[2];
    fl_field_source columns[2];
    fl_size *sizes; /* by sample; {0, 0} if it is unknown */
    thread_state threads[REMOTE_THREADS];
} size_finder;

/* Gives 0 for anything but a whole number that an image's side can be. */
static fl_status parse_side(fl_bytes value, fl_buffer *spelling, int *side, fl_error *err)
{
    const char *text;
    int64_t number;
    FL_TRY(fl_value_spell(value.data ? value : (fl_bytes){(const uint8_t *)"", 0}, NULL, spelling,
                          &text, err));
    *side = fl_text_to_count(text, &number) && number <= UINT16_MAX ? (int)number : 0;
    return FL_OK;
}

/* Both sides usually lie in one JSON file, which is then read once. */
static fl_status read_columns(const size_finder *f, int64_t index, thread_state *t, fl_size *size,
                              fl_error *err)
{
    int sides[2] = {0};
    bool is_present = false;
    for (int i = 0; i < f->column_count; i++) {
        fl_field_source source = f->columns[i];
        bool is_file = fl_dataset_column(f->dataset, source.column).is_reference;
        if (is_file && (i == 0 || source.column != f->columns[0].column))
            FL_TRY(fl_dataset_read_value(f->dataset, source.column, index, &t->stored, &is_present,
                                         err));
        fl_bytes value = !is_file     ? fl_dataset_value(f->dataset, source.column, index)
                         : is_present ? fl_buffer_value(&t->stored)
                                      : (fl_bytes){0};
        if (value.data)
            FL_TRY(fl_stored_value_extract(value, source.key, is_file, &t->scratch, &value, err));
        FL_TRY(parse_side(value, &t->spelling, &sides[i], err));
    }
    *size = sides[0] > 0 && sides[1] > 0 ? (fl_size){sides[0], sides[1]} : (fl_size){0};
    return FL_OK;
}

/* A bad or missing file only leaves the size unknown. A failure that may pass fails the listing,
 * since another host would otherwise come to another order. */
static fl_status allow_unknown(const size_finder *f, int64_t index, fl_status status, fl_size *size,
                               fl_error *err)
{
    if (status == FL_OK)
        return FL_OK;
    *size = (fl_size){0};
    if (status == FL_ERR_BAD_SAMPLE || status == FL_ERR_MISSING)
        return FL_OK;
    char path[PATH_MAX];
    return fl_error_context(err, "reading the size of %s",
                            fl_dataset_path(f->dataset, index, path, sizeof path));
}

static fl_status size_in_columns(const size_finder *f, int64_t index, thread_state *t,
                                 fl_size *size, fl_error *err)
{
    return allow_unknown(f, index, read_columns(f, index, t, size, err), size, err);
}

static fl_status size_in_header(const size_finder *f, int64_t index, thread_state *t, fl_size *size,
                                fl_error *err)
{
    fl_status status =
        fl_header_read_size(&t->header, f->dataset, index, f->opts->decode, size, err);
    return allow_unknown(f, index, status, size, err);
}

static fl_status find_size(void *context, size_t position, int thread, fl_error *err)
{
    size_finder *f = context;
    int64_t index = (int64_t)position;
    fl_size *size = &f->sizes[index];
    if (f->parts && fl_parts_image_size(f->parts, fl_dataset_listed_index(f->dataset, index), size))
        return FL_OK;
    FL_TRY(size_in_columns(f, index, &f->threads[thread], size, err));
    if (size->width > 0 || fl_dataset_image_size(f->dataset, index, size))
        return FL_OK;
    return size_in_header(f, index, &f->threads[thread], size, err);
}

static fl_status find_columns(size_finder *f, fl_error *err)
{
    f->column_count = fl_source_size_selectors(f->opts, f->selectors);
    for (int i = 0; i < f->column_count; i++) {
        f->columns[i] =
            fl_dataset_find_source(fl_dataset_listing(f->dataset), f->selectors[i].from);
        if (f->columns[i].column == FL_NO_COLUMN) {
            fl_error_name_field(err, &f->selectors[i]);
            return fl_dataset_refuse_column(f->dataset, err);
        }
    }
    return FL_OK;
}

/* Columns that are swapped, or that describe the images before they were shrunk, would spoil most
 * samples. A few headers show that before the run does. */
static fl_status compare_with_headers(size_finder *f, const fl_log *log, fl_error *err)
{
    int64_t size = fl_dataset_size(f->dataset), count = FL_MIN(size, COMPARED_SAMPLES);
    int known = 0, oblong = 0, wrong = 0;
    fl_error example = {0};
    for (int64_t i = 0; i < count; i++) {
        int64_t index = i * size / count;
        fl_size claimed, found;
        FL_TRY(size_in_columns(f, index, f->threads, &claimed, err));
        FL_TRY(size_in_header(f, index, f->threads, &found, err));
        known += claimed.width > 0;
        if (claimed.width == 0 || found.width == 0)
            continue;
        bool is_wrong = !fl_size_equal(claimed, found);
        oblong += is_wrong || found.height != found.width;
        char path[PATH_MAX];
        if (is_wrong && wrong++ == 0)
            fl_error_set(&example, FL_ERR_VALUE, "they give %s for %s, which is %s",
                         fl_size_describe(claimed).text,
                         fl_dataset_path(f->dataset, index, path, sizeof path),
                         fl_size_describe(found).text);
    }
    if (known == 0)
        fl_log_warning(log,
                       "source.size_columns names '%s' and '%s', but none of the %" PRId64
                       " samples tried has a size there, so headers are read instead",
                       f->selectors[0].from, f->selectors[1].from, count);
    if (2 * wrong <= oblong)
        return FL_OK;
    return fl_fail(err, FL_ERR_VALUE,
                   "source.size_columns are wrong for %d of %d samples tried: %s; name the "
                   "height's column and then the width's, or leave the option out",
                   wrong, known, example.message);
}

static void report_unknown(const size_finder *f, const fl_log *log)
{
    int64_t count = 0, first = 0;
    for (int64_t i = fl_dataset_size(f->dataset) - 1; i >= 0; i--) {
        count += f->sizes[i].width == 0;
        first = f->sizes[i].width == 0 ? i : first;
    }
    char path[PATH_MAX];
    if (count > 0)
        fl_log_line(log, "%s: images whose size cannot be read: %" PRId64 ", %s %s",
                    fl_source_name(f->opts), count, count > 1 ? "such as" : "namely",
                    fl_dataset_path(f->dataset, first, path, sizeof path));
}

static fl_status add_column(const size_finder *f, fl_builder *builder, fl_error *err)
{
    fl_column_builder *column;
    FL_TRY(fl_builder_add_inline(builder, column_name(f->opts), &column, err));
    column->is_undeclared = true;
    int64_t count = fl_dataset_size(f->dataset);
    for (int64_t row = 0, index = 0; row < fl_dataset_listed_size(f->dataset); row++) {
        if (index == count || fl_dataset_listed_index(f->dataset, index) != row) {
            FL_TRY(fl_column_builder_add(column, NULL, err));
            continue;
        }
        fl_size size = f->sizes[index++];
        if (FL_MAX(size.height, size.width) > UINT16_MAX)
            size = (fl_size){0};
        const uint8_t value[VALUE_BYTES] = {size.height & 0xff, size.height >> 8, size.width & 0xff,
                                            size.width >> 8};
        FL_TRY(fl_column_builder_add_bytes(column, (fl_bytes){value, sizeof value}, err));
    }
    return FL_OK;
}

static fl_status find_sizes(size_finder *f, fl_builder *builder, const fl_log *log, fl_error *err)
{
    FL_TRY(find_columns(f, err));
    if (f->column_count > 0)
        FL_TRY(compare_with_headers(f, log, err));
    char path[PATH_MAX];
    bool is_remote = fl_is_url(fl_dataset_path(f->dataset, 0, path, sizeof path));
    fl_parallel_work work = {.count = (size_t)fl_dataset_size(f->dataset),
                             .run = find_size,
                             .context = f,
                             .threads = is_remote ? REMOTE_THREADS : FL_LISTING_THREADS,
                             .log = log,
                             .what = "reading image sizes"};
    FL_TRY(fl_parallel_run(&work, err));
    report_unknown(f, log);
    return add_column(f, builder, err);
}

fl_status fl_image_sizes_list(const fl_dataset *listed, const fl_parts *parts, fl_builder *builder,
                              const fl_log *log, fl_error *err)
{
    size_finder f = {.dataset = listed, .opts = builder->opts, .parts = parts};
    if (!(f.sizes = calloc(fl_dataset_size(listed), sizeof *f.sizes)))
        return fl_fail_memory(err);
    fl_status status = find_sizes(&f, builder, log, err);
    for (thread_state *t = f.threads; t < f.threads + FL_COUNT(f.threads); t++) {
        fl_header_reader_free(&t->header);
        fl_buffer_free(&t->stored);
        fl_buffer_free(&t->scratch);
        fl_buffer_free(&t->spelling);
    }
    free(f.sizes);
    return status;
}
