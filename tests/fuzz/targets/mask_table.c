/* A value of mask_labels is refused, or else each of its entries can be looked up, and its file of
 * colors means the same when saved on Windows. The input is the value, a NUL, and that file. */
#include "pipeline/recipe/mask_table.h"

#include <string.h>

#include "fuzzing.h"
#include "stages/decode/mask_labels.h"

static void require_entries_found(fl_mask_table table)
{
    require(table.count > 0);
    const fl_mask_rule rule = {table};
    for (const fl_mask_entry *entry = table.at; entry < table.at + table.count; entry++) {
        require(entry == table.at || entry[-1].value < entry->value);
        require(fl_mask_rule_has_colors(&rule) == (entry->value > FL_MAX_MASK_VALUE));
        require(fl_mask_label_of(&rule, entry->value) == entry->label);
    }
}

static void require_same_from_windows(const fl_node *value, fl_bytes file, fl_mask_table table,
                                      fl_arena *arena)
{
    fl_buffer saved = {0};
    fl_error err;
    if (file.data[0] != 0xef)
        require_ok(fl_buffer_append(&saved, "\xef\xbb\xbf", 3, &err));
    for (size_t i = 0; i < file.size; i++) {
        if (file.data[i] == '\n')
            require_ok(fl_buffer_append(&saved, "\r", 1, &err));
        require_ok(fl_buffer_append(&saved, file.data + i, 1, &err));
    }
    fl_mask_table twin;
    require_ok(fl_mask_table_read(value, fl_buffer_bytes(&saved), arena, &twin, &err));
    require(twin.count == table.count);
    for (int i = 0; i < table.count; i++)
        require(twin.at[i].value == table.at[i].value && twin.at[i].label == table.at[i].label);
    fl_buffer_free(&saved);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    static const fl_origin origin = {.name = "r", .has_lines = true};
    fl_bytes file = {data, length}, yaml = take_part(&file, "", 1);
    fl_arena arena = {0};
    fl_node *value;
    fl_mask_table table;
    fl_error err;
    if (fl_node_parse(yaml, &origin, &arena, &value, &err) == FL_OK &&
        fl_mask_table_read(value, file, &arena, &table, &err) == FL_OK) {
        require_entries_found(table);
        if (fl_mask_table_path(value))
            require_same_from_windows(value, file, table, &arena);
    } else {
        require_refusal(err, FL_ERR_VALUE);
    }
    fl_arena_free(&arena);
    return 0;
}
