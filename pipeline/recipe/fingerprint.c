/* A recipe's fingerprint: a hash of the options that differ from their defaults, so that adding an
 * option in a later release changes no fingerprint. Checkpoints store it, so the result must never
 * change. */
#include <endian.h>
#include <string.h>
#include <xxhash.h>

#include "pipeline/recipe/load.h"
#include "pipeline/recipe/section.h"

static uint64_t add_word(uint64_t hash, uint64_t word)
{
    word = htole64(word);
    return XXH3_64bits_withSeed(&word, sizeof word, hash);
}

static uint64_t add_real(uint64_t hash, double value)
{
    uint64_t word;
    memcpy(&word, &value, sizeof word);
    return add_word(hash, word);
}

static uint64_t add_text(uint64_t hash, const char *text)
{
    return text ? XXH3_64bits_withSeed(text, strlen(text), hash) : hash;
}

/* Hashes the choice's first name, so that an enum may gain a value at any position. */
static uint64_t add_choice(uint64_t hash, const fl_option *option, int index)
{
    for (int i = 0; option->old_names && option->old_names[i]; i++)
        if (i == index)
            return add_text(hash, option->old_names[i]);
    return add_text(hash, index < 0 ? NULL : option->names[index]);
}

static uint64_t add_list(uint64_t hash, const fl_option *option, const void *field)
{
    const fl_ints *ints = field;
    const fl_reals *reals = field;
    const fl_texts *texts = field;
    for (int i = 0; i < *(const int *)field; i++) {
        if (option->type == FL_OPTION_INTS)
            hash = add_word(hash, (uint64_t)ints->at[i]);
        else if (option->type == FL_OPTION_ENUMS)
            hash = add_choice(hash, option, ints->at[i]);
        else if (option->type == FL_OPTION_REALS)
            hash = add_real(hash, reals->at[i]);
        else
            hash = add_text(hash, texts->at[i]);
    }
    return hash;
}

/* Whole numbers count as the integers that a fill of 8-bit pixels has always been. */
static uint64_t add_fill(uint64_t hash, const fl_fill *fill)
{
    for (int i = 0; i < fill->count; i++) {
        double value = fill->at[i];
        bool is_byte = value >= 0 && value <= UINT8_MAX && value == (uint8_t)value;
        hash = is_byte ? add_word(hash, (uint8_t)value) : add_real(hash, value);
    }
    return hash;
}

/* The same table has the same hash, however it was written. */
static uint64_t add_mask_table(uint64_t hash, const fl_mask_table *table)
{
    for (int i = 0; i < table->count; i++)
        hash = add_word(add_word(hash, table->at[i].value), table->at[i].label);
    return table->has_default ? add_word(hash, table->default_label) : hash;
}

/* A count alone has the hash of an integer. */
static uint64_t add_channels(uint64_t hash, const fl_ints *channels)
{
    hash = add_word(hash, (uint64_t)channels->count);
    for (int i = 0; channels->at && i < channels->count; i++)
        hash = add_word(hash, (uint64_t)channels->at[i]);
    return hash;
}

static uint64_t add_sizes(uint64_t hash, fl_sizes sizes)
{
    for (const fl_size *size = sizes.at; sizes.count-- > 0; size++)
        hash = add_word(add_word(hash, (uint64_t)size->height), (uint64_t)size->width);
    return hash;
}

static uint64_t hash_option(const fl_option *option, const void *opts)
{
    const void *field = (const char *)opts + option->offset;
    const fl_bytes *file = field;
    const fl_size *size = field;
    const fl_range *range = field;
    uint64_t hash = add_text(0, option->name);
    switch (option->type) {
    case FL_OPTION_BOOL:
        return add_word(hash, *(const bool *)field);
    case FL_OPTION_INT:
        return add_word(hash, (uint64_t)*(const int *)field);
    case FL_OPTION_INT64:
    case FL_OPTION_BYTES:
        return add_word(hash, (uint64_t)*(const int64_t *)field);
    case FL_OPTION_REAL:
        return add_real(hash, *(const double *)field);
    case FL_OPTION_ENUM:
        return add_choice(hash, option, *(const int *)field);
    case FL_OPTION_DTYPE:
        return add_text(hash, *(const int *)field < 0 ? NULL : fl_dtype_names[*(const int *)field]);
    case FL_OPTION_CHANNELS:
        return add_channels(hash, field);
    case FL_OPTION_TEXT:
    case FL_OPTION_PATH:
        return add_text(hash, *(const char *const *)field);
    case FL_OPTION_FILE:
        return file->data ? XXH3_64bits_withSeed(file->data, file->size, hash) : hash;
    case FL_OPTION_SIZE:
        return add_sizes(hash, (fl_sizes){1, size});
    case FL_OPTION_BUCKETS:
        return add_sizes(hash, *(const fl_sizes *)field);
    case FL_OPTION_RANGE:
    case FL_OPTION_SWING:
        return add_real(add_real(hash, range->low), range->high);
    case FL_OPTION_TABLE:
        return add_mask_table(hash, field);
    case FL_OPTION_FILL:
        return add_fill(hash, field);
    default:
        return add_list(hash, option, field);
    }
}

/* The hashes are summed, so that the order of a table's options does not matter. */
static fl_status sum_changes(const fl_option *options, const void *opts, size_t size,
                             fl_arena *scratch, uint64_t *sum, fl_error *err)
{
    fl_arena_reset(scratch);
    void *defaults = fl_arena_alloc(scratch, size);
    if (!defaults)
        return fl_fail_memory(err);
    FL_TRY(fl_section_read(&(fl_section){.options = options}, NULL, defaults, scratch, err));
    for (const fl_option *option = options; option->name; option++) {
        uint64_t hash = hash_option(option, opts);
        if (!option->no_fingerprint && hash != hash_option(option, defaults))
            *sum += hash;
    }
    return FL_OK;
}

static fl_status hash_stage(const fl_stage *stage, fl_arena *scratch, uint64_t *hash, fl_error *err)
{
    const fl_stage_def *def = stage->def;
    *hash = add_text(*hash, def->name);
    for (const fl_phase *phase = stage->phases; phase; phase = phase->next) {
        uint64_t sum = phase->p != 1 ? hash_option(fl_chance_options, &phase->p) : 0;
        FL_TRY(sum_changes(def->options, phase->opts, def->opts_size, scratch, &sum, err));
        *hash = add_word(add_word(*hash, phase->first_epoch), sum);
    }
    for (int i = 0; i < stage->branch_count; i++) {
        const fl_branch *branch = &stage->branches[i];
        uint64_t sum = 0;
        FL_TRY(sum_changes(def->branch_options, branch, sizeof *branch, scratch, &sum, err));
        *hash = add_word(add_word(*hash, (uint64_t)(branch->end - branch->first)), sum);
    }
    return FL_OK;
}

static fl_status hash_recipe(const fl_recipe *recipe, fl_arena *scratch, uint64_t *hash,
                             fl_error *err)
{
    for (const fl_recipe_section *section = fl_recipe_sections; section->options; section++) {
        if (section->is_map_of_names)
            continue;
        uint64_t sum = 0;
        const void *opts = (const char *)recipe + section->offset;
        FL_TRY(sum_changes(section->options, opts, section->size, scratch, &sum, err));
        *hash += sum ? add_text(sum, section->name) : 0;
    }
    for (int i = 0; i < recipe->source.field_count; i++) {
        const fl_field_opts *field = &recipe->source.fields[i];
        uint64_t sum = 0;
        FL_TRY(sum_changes(fl_field_options, field, sizeof *field, scratch, &sum, err));
        *hash += add_text(sum, field->name);
    }
    for (int i = 0; i < recipe->stage_count; i++)
        FL_TRY(hash_stage(&recipe->stages[i], scratch, hash, err));
    return FL_OK;
}

fl_status fl_recipe_fingerprint(fl_recipe *recipe, fl_error *err)
{
    fl_arena scratch = {0};
    recipe->fingerprint = 0;
    fl_status status = hash_recipe(recipe, &scratch, &recipe->fingerprint, err);
    fl_arena_free(&scratch);
    return status;
}
