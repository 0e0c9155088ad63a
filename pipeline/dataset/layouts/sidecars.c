#include "pipeline/dataset/layouts/sidecars.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "pipeline/dataset/layouts/masks.h"
#include "pipeline/storage/names.h"

/* A suffix may leave out its first dot, as WebDataset's extensions do. */
static bool implies_dot(const char *suffix)
{
    return isalnum((unsigned char)*suffix);
}

static bool has_suffix(const char *name, const char *suffix, size_t length)
{
    size_t name_length = strlen(name);
    return name_length > length && strncasecmp(name + name_length - length, suffix, length) == 0 &&
           (!implies_dot(suffix) || name[name_length - length - 1] == '.');
}

static void note_extension(fl_suffixes *suffixes, const char *name)
{
    const char *extension = strchr(fl_name_base(name), '.');
    if (!extension || suffixes->seen_count == FL_COUNT(suffixes->seen))
        return;
    if (fl_name_is_image(name))
        extension = strrchr(name, '.');
    for (int i = 0; i < suffixes->seen_count; i++)
        if (strcmp(suffixes->seen[i], extension) == 0)
            return;
    suffixes->seen[suffixes->seen_count++] = extension;
}

void fl_suffixes_note(fl_suffixes *suffixes, const fl_source_opts *opts, const char *name)
{
    note_extension(suffixes, name);
    suffixes->has_metadata |= fl_name_is_metadata(name);
    for (int i = 0; i < opts->field_count; i++) {
        const char *from = opts->fields[i].from;
        for (size_t length = strlen(from); length > suffixes->lengths[i]; length--)
            if ((from[length] == '.' || !from[length]) && has_suffix(name, from, length))
                suffixes->lengths[i] = length;
    }
}

static fl_status refuse_field(const fl_suffixes *suffixes, const fl_builder *builder,
                              const fl_field_opts *field, fl_error *err)
{
    bool in_shards = fl_builder_container_count(builder) > 0;
    fl_error_name_field(err, field);
    fl_error_append(err, ", but no image has such a %s beside it", in_shards ? "member" : "file");
    for (int i = 0; i < suffixes->seen_count; i++)
        fl_error_append(err, "%s '%s'", i > 0 ? "," : "; the names end in",
                        suffixes->seen[i] + in_shards);
    if (suffixes->has_metadata && !in_shards)
        fl_error_append(err, "; for a column of the metadata, set source.format to imagefolder");
    if (field->is_pair)
        fl_error_append(err, "; for partners elsewhere, give the field a `folder`");
    return FL_ERR_VALUE;
}

fl_status fl_suffixes_add_columns(const fl_suffixes *suffixes, fl_builder *builder, fl_error *err)
{
    for (int i = 0; i < builder->opts->field_count; i++) {
        const fl_field_opts *field = &builder->opts->fields[i];
        if (suffixes->lengths[i] == 0)
            return refuse_field(suffixes, builder, field, err);
        FL_TRY(fl_builder_add_column(builder, field->from, suffixes->lengths[i], 0, err));
    }
    return FL_OK;
}

fl_status fl_suffixes_check_columns(const fl_suffixes *suffixes, const fl_builder *builder,
                                    fl_error *err)
{
    for (int i = 0; i < builder->opts->field_count && fl_builder_size(builder) > 0; i++) {
        const fl_field_opts *field = &builder->opts->fields[i];
        for (const fl_column_builder *column = builder->fields;
             column < builder->fields + builder->field_count; column++)
            if (column->texts.size == 0 && strlen(column->name) == suffixes->lengths[i] &&
                strncmp(column->name, field->from, suffixes->lengths[i]) == 0)
                return refuse_field(suffixes, builder, field, err);
    }
    return FL_OK;
}

bool fl_is_sidecar(const fl_builder *builder, const char *name)
{
    for (int i = 0; i < builder->field_count; i++)
        if (has_suffix(name, builder->fields[i].name, strlen(builder->fields[i].name)))
            return true;
    return false;
}

/* A name may also end in source.image_suffix, as 0001x4.png does, and the longer one decides. */
bool fl_is_partner(const fl_source_opts *opts, const char *name)
{
    for (int i = 0; i < opts->field_count; i++) {
        const char *from = opts->fields[i].from;
        if (opts->fields[i].is_pair && has_suffix(name, from, strlen(from)) &&
            fl_image_suffix_length(opts, name) <= (ptrdiff_t)strlen(from) + implies_dot(from))
            return true;
    }
    return false;
}

bool fl_is_tree_image(const fl_source_opts *opts, bool takes_arrays, const char *name)
{
    if (!fl_name_is_array(name))
        return fl_name_is_image(name) && !fl_is_partner(opts, name);
    for (int i = 0; i < opts->field_count; i++) {
        const char *from = opts->fields[i].from;
        if (!opts->fields[i].is_pair && has_suffix(name, from, strlen(from)))
            return false;
    }
    return (takes_arrays || fl_name_is_array(opts->path)) && !fl_is_partner(opts, name);
}

bool fl_sidecars_change_keys(const fl_source_opts *opts)
{
    for (int i = 0; i < opts->field_count; i++) {
        const char *from = opts->fields[i].from;
        if ((!implies_dot(from) && *from != '.') || (opts->fields[i].is_pair && opts->image_suffix))
            return true;
    }
    return false;
}

const char *fl_sidecar_image_name(const fl_source_opts *opts, const char *image, const char *suffix,
                                  char buffer[PATH_MAX])
{
    for (int i = 0; opts->image_suffix && i < opts->field_count; i++) {
        if (!opts->fields[i].is_pair || strcmp(opts->fields[i].from, suffix) != 0)
            continue;
        int kept = (int)strlen(image) - (int)FL_MAX(fl_image_suffix_length(opts, image), 0);
        snprintf(buffer, PATH_MAX, "%.*s%s", kept, image, image + fl_name_stem_length(image));
        return buffer;
    }
    return image;
}

bool fl_is_sidecar_of(const char *name, const char *image, const char *suffix)
{
    size_t stem = fl_name_stem_length(image);
    return strncmp(name, image, stem) == 0 && (!implies_dot(suffix) || name[stem++] == '.') &&
           strcasecmp(name + stem, suffix) == 0;
}

ptrdiff_t fl_sidecar_find(const char *const *names, size_t count, const char *image,
                          const char *suffix)
{
    char wanted[PATH_MAX];
    snprintf(wanted, sizeof wanted, "%.*s%s%s", (int)fl_name_stem_length(image), image,
             implies_dot(suffix) ? "." : "", suffix);
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcasecmp(names[middle], wanted) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low > 0 && strcasecmp(names[low - 1], wanted) == 0; low--)
        if (fl_is_sidecar_of(names[low - 1], image, suffix))
            return (ptrdiff_t)low - 1;
    return -1;
}
