#include "pipeline/engine/job/patch_offsets.h"

#include <assert.h>
#include <stdlib.h>

typedef struct {
    int64_t start;
    int64_t noted; /* the count in this pass, or 0 */
} entry;

struct fl_patch_offsets {
    int views, rows;
    int64_t blank_count;
    entry entries[]; /* for each view, one more than there are rows */
};

static int position_of(const fl_patch_offsets *offsets, int view, int row)
{
    assert(view >= 0 && view < offsets->views && row >= 0 && row <= offsets->rows);
    return view * (offsets->rows + 1) + row;
}

fl_patch_offsets *fl_patch_offsets_new(int views, int rows, int64_t blank_count)
{
    fl_patch_offsets *offsets = calloc(1, sizeof *offsets + sizeof(entry) * views * (rows + 1));
    if (offsets) {
        *offsets = (fl_patch_offsets){views, rows, blank_count};
        fl_patch_offsets_end_pass(offsets);
    }
    return offsets;
}

void fl_patch_offsets_destroy(fl_patch_offsets **offsets)
{
    free(*offsets);
    *offsets = NULL;
}

int64_t fl_patch_offsets_start(const fl_patch_offsets *offsets, int view, int row)
{
    return offsets->entries[position_of(offsets, view, row)].start;
}

bool fl_patch_offsets_note(fl_patch_offsets *offsets, int view, int row, int64_t count)
{
    assert(row < offsets->rows && count > 0);
    entry *own = &offsets->entries[position_of(offsets, view, row)];
    own->noted = count;
    return own[1].start - own->start == count;
}

bool fl_patch_offsets_end_pass(fl_patch_offsets *offsets)
{
    bool is_unchanged = true;
    for (int view = 0; view < offsets->views; view++) {
        entry *first = &offsets->entries[position_of(offsets, view, 0)];
        for (entry *own = first; own < first + offsets->rows; own++) {
            int64_t end = own->start + (own->noted > 0 ? own->noted : offsets->blank_count);
            is_unchanged &= own[1].start == end;
            own[1].start = end;
            own->noted = 0;
        }
    }
    return is_unchanged;
}
