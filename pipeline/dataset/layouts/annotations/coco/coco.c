#include "pipeline/dataset/layouts/annotations/coco/coco.h"

#include <malloc.h>
#include <string.h>

#include "pipeline/dataset/layouts/annotations/coco/coco_reader.h"
#include "pipeline/dataset/layouts/lists/list_head.h"
#include "pipeline/storage/names.h"
#include "stages/fields/text_list.h"

#define CAPTION_COLUMN "caption"

/* Enough that a few missing images do not hide their folder. */
enum { IMAGES_LOOKED_FOR = 8 };

enum { USUAL_OBJECT_BYTES = 256 };

/* The images' folder */

static fl_status look_for_images(fl_coco_reader *r, bool by_url, const char **root, fl_error *err)
{
    const char *names[IMAGES_LOOKED_FOR];
    size_t size = FL_BUFFER_COUNT(r->images, fl_coco_image), tried = FL_MIN(size, FL_COUNT(names));
    int count = 0;
    for (size_t i = 0; i < tried; i++) {
        const fl_coco_image *image = (const fl_coco_image *)r->images.data + i * size / tried;
        if ((names[count] = by_url ? image->url_name : image->name))
            count++;
    }
    return fl_coco_find_root(r->builder, r->file, (fl_texts){count, names}, root, err);
}

static fl_status find_images(fl_coco_reader *r, fl_error *err)
{
    const fl_source_opts *opts = r->builder->opts;
    const char *root;
    FL_TRY(look_for_images(r, false, &root, err));
    if (!root) {
        FL_TRY(look_for_images(r, true, &root, err));
        if (root)
            fl_log_line(r->log, "%s: the images are found by their coco_url, and not by file_name",
                        opts->path);
        FL_BUFFER_EACH (fl_coco_image, image, r->images) {
            image->name = root && image->name && image->url_name ? image->url_name : image->name;
        }
    }
    if (!(r->builder->root = opts->root ? opts->root : root))
        return fl_fail(
            err, FL_ERR_VALUE,
            "its images, such as %.300s, are not beside it or in a usual folder near it; "
            "name their folder or zip file in source.root",
            ((const fl_coco_image *)r->images.data)->name);
    if (!opts->root)
        fl_log_line(r->log, "%s: the images are in %s", opts->path, *root ? root : ".");
    return FL_OK;
}

/* Columns */

static fl_status add_field_columns(fl_builder *builder, fl_error *err)
{
    for (int i = 0; i < builder->opts->field_count; i++)
        if (fl_builder_find_field(builder, builder->opts->fields[i].from) < 0)
            FL_TRY(fl_builder_add_inline(builder, builder->opts->fields[i].from,
                                         &(fl_column_builder *){0}, err));
    return FL_OK;
}

/* Gives the position of the captions' column, or -1. */
static fl_status complete_columns(fl_coco_reader *r, int *captions, fl_error *err)
{
    fl_builder *builder = r->builder;
    *captions = r->caption_count > 0 ? fl_builder_find_field(builder, CAPTION_COLUMN) : -1;
    for (int i = 0; i < builder->opts->field_count; i++) {
        int column = fl_builder_find_field(builder, builder->opts->fields[i].from);
        if (r->is_field_found[column] || column == *captions)
            continue;
        fl_error_name_field(err, &builder->opts->fields[i]);
        return fl_error_append(err, ", but no image has that key; the first has %s%s",
                               r->image_keys,
                               r->caption_count > 0 ? ", and its captions are 'caption'" : "");
    }
    if (r->caption_count == 0)
        return FL_OK;
    if (*captions < 0) {
        *captions = builder->field_count;
        FL_TRY(fl_builder_add_inline(builder, CAPTION_COLUMN, &(fl_column_builder *){0}, err));
        builder->fields[*captions].is_undeclared = true;
    }
    builder->fields[*captions].type = "text";
    return FL_OK;
}

static fl_status add_values(fl_coco_reader *r, size_t position, int captions, fl_error *err)
{
    const fl_coco_image *image = (const fl_coco_image *)r->images.data + position;
    r->bytes.size = 0;
    for (size_t i = r->starts[position]; captions >= 0 && i < r->starts[position + 1]; i++) {
        const fl_coco_annotation *text = r->sorted[i];
        if (text->is_caption)
            FL_TRY(fl_text_list_add(&r->bytes, (fl_bytes){text->bytes, text->size}, err));
    }
    fl_bytes texts = r->bytes.size > 0 ? fl_buffer_bytes(&r->bytes) : (fl_bytes){0};
    for (int i = 0; i < r->builder->field_count; i++)
        FL_TRY(fl_column_builder_add_bytes(&r->builder->fields[i],
                                           i == captions ? texts : image->values[i], err));
    return FL_OK;
}

/* Adding the images */

/* An image without a size takes that of its first run lengths. */
static fl_status take_object(fl_coco_reader *r, const fl_coco_annotation *kept, fl_size *size,
                             fl_error *err)
{
    fl_annotation alone;
    fl_annotation_format format = fl_coco_format_of(kept);
    /* Only run lengths have a size, and have yet to be checked. Polygons stay as they are stored.
     */
    fl_bytes stored = {kept->bytes, kept->size};
    bool has_runs = fl_annotation_size(stored).width > 0;
    FL_TRY(fl_annotation_decode(stored, &format, has_runs, &r->scratch, &alone, err));
    fl_parsed_object parsed = {alone.objects[0], kept->is_difficult, fl_coco_place_of(r, kept)};
    fl_annotated_object *object = &parsed.object;
    object->stored_mask = alone.stored_masks;
    object->label = ((const fl_coco_category *)r->categories.data)[kept->category.position].number;
    *size = size->width > 0 ? *size : alone.size;
    if (object->run_count > 0 &&
        (alone.size.width != size->width || alone.size.height != size->height)) {
        object->run_count = 0;
        FL_TRY(fl_annotator_report(r->annotator, FL_PROBLEM_BAD_MASK, parsed.place, err,
                                   "the run lengths have the size [%d, %d], but the image's height "
                                   "and width are %d and %d",
                                   alone.size.height, alone.size.width, size->height, size->width));
    }
    if (object->keypoints && kept->keypoint_count < r->format.keypoint_count) {
        fl_keypoint *padded =
            fl_arena_alloc(&r->scratch, r->format.keypoint_count * sizeof *padded);
        if (!padded)
            return fl_fail_memory(err);
        object->keypoints =
            memcpy(padded, object->keypoints, kept->keypoint_count * sizeof *padded);
    }
    return fl_buffer_append(&r->objects, &parsed, sizeof parsed, err);
}

static fl_status add_annotated(fl_coco_reader *r, size_t position, bool *is_kept, fl_error *err)
{
    const fl_coco_image *image = (const fl_coco_image *)r->images.data + position;
    char digits[FL_COCO_ID_SIZE];
    const char *id = r->format.has_text_ids ? fl_coco_spell_id(image->id, digits) : "";
    fl_parsed_image parsed = {.name = image->name,
                              .annotation = {.image_id = image->id.number,
                                             .text_id = {(const uint8_t *)id, strlen(id)},
                                             .size = image->size}};
    fl_arena_reset(&r->scratch);
    r->objects.size = 0;
    for (size_t i = r->starts[position]; i < r->starts[position + 1]; i++) {
        if (r->sorted[i + FL_COCO_LOOKAHEAD])
            fl_coco_prefetch(r->sorted[i + FL_COCO_LOOKAHEAD], USUAL_OBJECT_BYTES);
        if (!r->sorted[i]->is_caption)
            FL_TRY(take_object(r, r->sorted[i], &parsed.annotation.size, err));
    }
    parsed.annotation.count = (int)FL_BUFFER_COUNT(r->objects, fl_parsed_object);
    parsed.objects = (const fl_parsed_object *)r->objects.data;
    return fl_annotator_add_image(r->annotator, &parsed, is_kept, err);
}

static fl_status add_images(fl_coco_reader *r, bool has_objects, fl_error *err)
{
    int captions;
    FL_TRY(complete_columns(r, &captions, err));
    /* The column gets about as long, and growing it would hold it twice. */
    size_t bytes = r->object_bytes + r->images.size;
    if (has_objects)
        FL_TRY(fl_buffer_reserve(&r->builder->annotation_column.texts, bytes, err));
    for (size_t i = 0; i < FL_BUFFER_COUNT(r->images, fl_coco_image); i++) {
        const char *name = ((const fl_coco_image *)r->images.data)[i].name;
        bool is_kept = name;
        if (is_kept)
            FL_TRY(has_objects ? add_annotated(r, i, &is_kept, err)
                               : fl_builder_add(r->builder, name, FL_NO_LABEL, err));
        if (is_kept)
            FL_TRY(add_values(r, i, captions, err));
    }
    return FL_OK;
}

/* Tools such as CVAT export boxes and polygons side by side. */
static void warn_of_unmasked(const fl_coco_reader *r)
{
    const fl_annotation_place *first = &r->first_unmasked;
    if (r->format.has_masks && r->unmasked_count > 0)
        fl_log_warning(
            r->log,
            "%s: %lld of %lld objects have no segmentation, so their instance masks are "
            "empty; the first is in %s, %s %.80s",
            r->builder->opts->path, (long long)r->unmasked_count, (long long)r->object_count,
            fl_name_base(first->file), first->unit,
            fl_coco_spell_id((fl_coco_id){first->number, first->text}, (char[FL_COCO_ID_SIZE]){0}));
}

static fl_status list_file(fl_coco_reader *r, fl_error *err)
{
    fl_builder *builder = r->builder;
    FL_TRY(add_field_columns(builder, err));
    FL_TRY(fl_coco_read_records(r, err));
    if (r->images.size == 0)
        return fl_fail(err, FL_ERR_VALUE,
                       "it lists no images; a COCO file is a map with the lists images, "
                       "annotations and categories");
    bool has_objects = r->object_count > 0 || r->caption_count == 0;
    FL_TRY(fl_coco_join(r, has_objects, err));
    warn_of_unmasked(r);
    FL_TRY(find_images(r, err));
    FL_TRY(add_images(r, has_objects, err));
    return fl_builder_size(builder) > 0 ? fl_list_find_files(builder, r->log, err) : FL_OK;
}

fl_status fl_coco_list(fl_annotator *annotator, const fl_log *log, fl_error *err)
{
    fl_coco_reader r = {.annotator = annotator, .builder = annotator->builder, .log = log};
    FL_TRY(fl_coco_find_file(r.builder, &r.file, err));
    fl_status status = list_file(&r, err);
    if (status != FL_OK && r.file != r.builder->opts->path)
        fl_error_context(err, "%s", fl_name_base(r.file));
    fl_buffer *buffers[] = {&r.bytes,      &r.annotations, &r.objects,       &r.images,
                            &r.categories, &r.image_index, &r.category_index};
    for (size_t i = 0; i < FL_COUNT(buffers); i++)
        fl_buffer_free(buffers[i]);
    fl_arena_free(&r.kept);
    fl_arena_free(&r.scratch);
    malloc_trim(0); /* the arena's blocks are small, so the daemon would keep them for good */
    return status;
}
