/* A zip file's names as a tree of folders, and following paths through it. */
#include <assert.h>
#include <string.h>

#include <xxhash.h>

#include "pipeline/dataset/containers/zip/zip.h"
#include "pipeline/storage/names.h"

enum { FIRST_SLOTS = 64, MAX_LINKS_IN_A_PATH = 40 /* as in Linux */ };

/* The slot that has the entry's position, or else the empty one that would. */
static uint32_t *find_slot(const fl_zip_index *index, uint32_t folder, const char *name,
                           size_t length)
{
    uint32_t *slots = (uint32_t *)index->slots.data;
    size_t mask = index->slots.size / sizeof *slots - 1;
    for (size_t i = XXH3_64bits_withSeed(name, length, folder) & mask;; i = (i + 1) & mask) {
        const fl_zip_entry *entry = fl_zip_entry_at(index, slots[i]);
        if (slots[i] == 0 || (entry->parent == folder && strncmp(entry->name, name, length) == 0 &&
                              !entry->name[length]))
            return &slots[i];
    }
}

static fl_status resize_slots(fl_zip_index *index, size_t count, fl_error *err)
{
    FL_TRY(fl_buffer_resize(&index->slots, count * sizeof(uint32_t), err));
    memset(index->slots.data, 0, index->slots.size);
    for (uint32_t i = 1; i < fl_zip_index_size(index); i++) {
        const fl_zip_entry *entry = fl_zip_entry_at(index, i);
        *find_slot(index, entry->parent, entry->name, strlen(entry->name)) = i;
    }
    return FL_OK;
}

fl_status fl_zip_index_start(fl_zip_index *index, fl_error *err)
{
    assert(fl_zip_index_size(index) == 0);
    fl_zip_entry top = {.name = "", .kind = FL_ZIP_FOLDER};
    FL_TRY(fl_buffer_append(&index->entries, &top, sizeof top, err));
    return resize_slots(index, FIRST_SLOTS, err);
}

/* Moves `position` from a folder to its entry of that name. A new one is an empty folder. */
static fl_status enter(fl_zip_index *index, const char *name, size_t length, uint32_t *position,
                       bool *is_new, fl_error *err)
{
    uint32_t folder = *position, *slot = find_slot(index, folder, name, length);
    *is_new = *slot == 0;
    *position = *is_new ? fl_zip_index_size(index) : *slot;
    if (!*is_new)
        return FL_OK;
    fl_zip_entry entry = {.name = fl_arena_text(&index->arena, name, length),
                          .kind = FL_ZIP_FOLDER,
                          .parent = folder,
                          .next_sibling = fl_zip_entry_at(index, folder)->first_child};
    if (!entry.name)
        return fl_fail_memory(err);
    FL_TRY(fl_buffer_append(&index->entries, &entry, sizeof entry, err));
    fl_zip_entry_at(index, folder)->first_child = *slot = *position;
    size_t slots = index->slots.size / sizeof *slot;
    return *position > slots / 2 ? resize_slots(index, 2 * slots, err) : FL_OK;
}

/* 1 for "." and for the empty part between two slashes, 2 for "..", and otherwise 0. */
static size_t dots_of(const char *part, size_t length)
{
    return length <= 2 && strspn(part, ".") >= length ? FL_MAX(length, 1) : 0;
}

/* Some programs write a folder as an empty file. Any other clash could not be unpacked. */
static fl_status make_folder(fl_zip_entry *entry, const char *path, fl_error *err)
{
    if (entry->kind != FL_ZIP_FOLDER && entry->size > 0)
        return fl_fail(err, FL_ERR_VALUE,
                       "the zip file has both a file and a folder on the way to %s", path);
    entry->kind = FL_ZIP_FOLDER;
    return FL_OK;
}

fl_status fl_zip_index_add(fl_zip_index *index, const char *path, fl_zip_entry entry, fl_error *err)
{
    uint32_t position = 0;
    bool is_new = false;
    size_t length;
    for (const char *part = path; *part; part += length + (part[length] == '/')) {
        length = strcspn(part, "/");
        if (dots_of(part, length) > 0)
            continue;
        FL_TRY(make_folder(fl_zip_entry_at(index, position), path, err));
        FL_TRY(enter(index, part, length, &position, &is_new, err));
    }
    fl_zip_entry *old = fl_zip_entry_at(index, position);
    if (entry.kind == FL_ZIP_FOLDER)
        return make_folder(old, path, err);
    if (!is_new && old->kind == FL_ZIP_FOLDER)
        return make_folder(&entry, path, err);
    entry.replaces_another =
        !is_new && (old->replaces_another || old->crc != entry.crc || old->size != entry.size);
    entry.name = old->name;
    entry.parent = old->parent;
    entry.next_sibling = old->next_sibling;
    *old = entry;
    return FL_OK;
}

static uint32_t find_wrapper(const fl_zip_index *index)
{
    uint32_t wrapper = 0;
    for (uint32_t i = fl_zip_entry_at(index, 0)->first_child; i;
         i = fl_zip_entry_at(index, i)->next_sibling) {
        const fl_zip_entry *entry = fl_zip_entry_at(index, i);
        if (fl_name_is_hidden(entry->name))
            continue;
        if (wrapper || entry->kind != FL_ZIP_FOLDER)
            return 0;
        wrapper = i;
    }
    return wrapper;
}

static void mark_holders(fl_zip_index *index, bool (*is_image)(const char *name))
{
    for (uint32_t i = fl_zip_index_size(index) - 1; i > 0; i--) {
        fl_zip_entry *entry = fl_zip_entry_at(index, i);
        bool counts = entry->kind == FL_ZIP_FOLDER
                          ? entry->holds_images
                          : is_image(entry->name) ||
                                (entry->kind == FL_ZIP_LINK && fl_name_may_be_folder(entry->name));
        entry->holds_images = counts && !fl_name_is_hidden(entry->name);
        if (entry->holds_images)
            fl_zip_entry_at(index, entry->parent)->holds_images = true;
    }
}

void fl_zip_index_finish(fl_zip_index *index)
{
    index->wrapper = find_wrapper(index);
    mark_holders(index, fl_name_is_image);
    if (!fl_zip_entry_at(index, 0)->holds_images)
        mark_holders(index, fl_name_is_array);
}

/* Moves `position` along the path. */
static bool follow(const fl_zip_index *index, const char *path, uint32_t *position, int *links,
                   fl_zip_absence *absence)
{
    size_t length;
    for (const char *part = path; *part; part += length + (part[length] == '/')) {
        const fl_zip_entry *here = fl_zip_entry_at(index, *position);
        length = strcspn(part, "/");
        size_t dots = dots_of(part, length);
        bool is_file = here->kind == FL_ZIP_FILE;
        *absence =
            is_file && fl_name_has_extension(here->name, "zip") ? FL_ZIP_NESTED : FL_ZIP_ABSENT;
        if (is_file || (dots == 2 && *position == 0))
            return false;
        if (dots > 0) {
            *position = dots == 2 ? here->parent : *position;
            continue;
        }
        uint32_t next = *find_slot(index, *position, part, length);
        const fl_zip_entry *entry = fl_zip_entry_at(index, next);
        if (next == 0)
            return false;
        if (entry->kind != FL_ZIP_LINK) {
            *position = next;
        } else if (++*links > MAX_LINKS_IN_A_PATH || !*entry->target || *entry->target == '/' ||
                   !follow(index, entry->target, position, links, absence)) {
            *absence = FL_ZIP_BROKEN_LINK;
            return false;
        }
    }
    return true;
}

const fl_zip_entry *fl_zip_look_up(const fl_zip_index *index, uint32_t start, const char *path,
                                   fl_zip_absence *absence)
{
    assert(fl_zip_entry_at(index, start)->kind == FL_ZIP_FOLDER);
    return follow(index, path, &start, &(int){0}, absence) ? fl_zip_entry_at(index, start) : NULL;
}

uint32_t fl_zip_start_of(const fl_zip_index *index, const char *path)
{
    size_t length;
    for (const char *part = path; *part; part += length + (part[length] == '/')) {
        length = strcspn(part, "/");
        if (dots_of(part, length) != 1)
            return *find_slot(index, 0, part, length) || dots_of(part, length) ? 0 : index->wrapper;
    }
    return 0;
}

void fl_zip_index_free(fl_zip_index *index)
{
    fl_buffer_free(&index->entries);
    fl_buffer_free(&index->slots);
    fl_arena_free(&index->arena);
}
