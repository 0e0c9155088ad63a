#include "pipeline/dataset/containers/tar.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include <archive.h>
#include <archive_entry.h>
#include <xxhash.h>

#include "pipeline/dataset/containers/index_cache.h"
#include "pipeline/storage/names.h"
#include "pipeline/support/text.h"
#include "stages/fields/json_key.h"

enum { USTAR_MAGIC_AT = 257, READ_BYTES = 8 << 10 };

/* A record is this, then the member's name and its text, each ending in a NUL. */
typedef struct {
    int64_t kind, offset, size;
} record_head;

static const struct {
    const char *start, *format, *remedy;
} compressions[] = {
    {"\x1f\x8b", "gzip", "gunzip"},
    {"BZh", "bzip2", "bunzip2"},
    {"\xfd"
     "7zXZ",
     "xz", "unxz"},
    {"\x28\xb5\x2f\xfd", "Zstandard", "unzstd"},
    {"\x04\x22\x4d\x18", "LZ4", "unlz4"},
};

fl_status fl_tar_recognise(const char *path, fl_bytes start, bool *is_tar, fl_error *err)
{
    assert(start.size <= FL_TAR_BLOCK);
    char block[FL_TAR_BLOCK] = "";
    memcpy(block, start.data, start.size);
    /* The NUL tells a header from a list in which "mustard" happens to stand there. */
    *is_tar = memcmp(block + USTAR_MAGIC_AT, "ustar", 5) == 0 && memchr(block, '\0', start.size);
    if (!*is_tar && memcmp(block, "PK\3\4", 4) == 0)
        return fl_fail(err, FL_ERR_VALUE,
                       "a zip file is no shard; name one in source.path, or several in "
                       "source.parts (or, if it is a workbook, save it as CSV)");
    for (size_t i = 0; i < FL_COUNT(compressions) && !*is_tar; i++)
        if (memcmp(block, compressions[i].start, strlen(compressions[i].start)) == 0)
            return fl_fail(err, FL_ERR_VALUE,
                           "compressed with %s, so it cannot be read at random; unpack it with %s",
                           compressions[i].format, compressions[i].remedy);
    *is_tar |= fl_name_has_extension(path, "tar");
    return FL_OK;
}

/* Scanning */

typedef struct {
    fl_object object;
    const char *path;
    const fl_tar_indexing *how;
    struct archive *archive;
    int64_t file_size, position;
    fl_tar_index *index;
    fl_error storage_failure; /* which libarchive cannot pass on */
    uint8_t block[READ_BYTES];
} tar_scan;

static fl_status add_record(fl_buffer *records, record_head head, const char *name,
                            const char *text, fl_error *err)
{
    FL_TRY(fl_buffer_append(records, &head, sizeof head, err));
    FL_TRY(fl_buffer_append(records, name, strlen(name) + 1, err));
    return fl_buffer_append(records, text, strlen(text) + 1, err);
}

static fl_member_kind kind_of(struct archive_entry *entry)
{
    if (archive_entry_hardlink(entry))
        return FL_MEMBER_HARD_LINK;
    if (archive_entry_filetype(entry) == AE_IFDIR)
        return FL_MEMBER_FOLDER;
    bool is_plain = archive_entry_filetype(entry) == AE_IFREG && !archive_entry_sparse_count(entry);
    return is_plain ? FL_MEMBER_FILE : FL_MEMBER_OTHER;
}

static void report_damage(tar_scan *scan, const char *how, const char *member)
{
    scan->index->is_damaged = true;
    fl_log_line(
        scan->how->log,
        "%s: the shard is %s %s, and the rest of it is left out; download or write it again",
        scan->path, how, member);
}

static la_ssize_t read_block(struct archive *archive, void *context, const void **block)
{
    (void)archive;
    tar_scan *scan = context;
    size_t got;
    if (fl_object_read(scan->object, scan->position, scan->block, sizeof scan->block, &got,
                       &scan->storage_failure) != FL_OK)
        return ARCHIVE_FATAL;
    scan->position += (int64_t)got;
    *block = scan->block;
    return (la_ssize_t)got;
}

static la_int64_t skip_bytes(struct archive *archive, void *context, la_int64_t count)
{
    (void)archive;
    tar_scan *scan = context;
    count = FL_MIN(count, FL_MAX(scan->file_size - scan->position, 0));
    scan->position += count;
    return count;
}

/* As opposed to a fault of the archive. */
static bool is_system_error(const tar_scan *scan)
{
    return scan->storage_failure.status != FL_OK || archive_errno(scan->archive) == ENOMEM;
}

static fl_status fail_to_read(const tar_scan *scan, fl_error *err)
{
    const char *reason = archive_error_string(scan->archive);
    if (scan->storage_failure.status != FL_OK)
        return fl_fail(err, FL_ERR_IO, "%s", scan->storage_failure.message);
    if (is_system_error(scan))
        return fl_fail_memory(err);
    return fl_fail(err, FL_ERR_VALUE, "not a tar file, or truncated at its start (%s)",
                   reason ? reason : "no header");
}

const char *fl_label_extension_split(const char *label_extension, char extension[NAME_MAX + 1])
{
    const char *end = label_extension;
    while (*end && strncasecmp(end, "json.", strlen("json.")) != 0)
        end += strcspn(end, ".") + (strchr(end, '.') != NULL);
    end += *end ? strlen("json") : 0;
    snprintf(extension, NAME_MAX + 1, "%.*s", (int)(end - label_extension), label_extension);
    return *end ? end + 1 : NULL;
}

static fl_status find_json_label(tar_scan *scan, const char *key, fl_buffer *json,
                                 fl_buffer *scratch, char label[FL_MAX_LABEL_BYTES + 1],
                                 fl_error *err)
{
    if (archive_read_data(scan->archive, json->data, json->size) != (la_ssize_t)json->size)
        return fail_to_read(scan, err);
    size_t mark = fl_text_mark_length((const char *)json->data, json->size);
    fl_bytes value;
    fl_status status = fl_json_find_key((fl_bytes){json->data + mark, json->size - mark}, key,
                                        scratch, &value, err);
    if (status == FL_OK && value.size <= FL_MAX_LABEL_BYTES)
        snprintf(label, FL_MAX_LABEL_BYTES + 1, "%.*s", (int)value.size,
                 value.data ? (const char *)value.data : "");
    return status == FL_ERR_BAD_SAMPLE ? FL_OK : status;
}

static fl_status add_json_label(tar_scan *scan, const char *name, record_head head, const char *key,
                                fl_error *err)
{
    char label[FL_MAX_LABEL_BYTES + 1] = FL_UNREADABLE_LABEL;
    fl_buffer json = {0}, scratch = {0};
    fl_status status = FL_OK;
    if (head.size > 0 && head.size <= FL_MAX_JSON_LABEL_BYTES &&
        (status = fl_buffer_resize(&json, head.size, err)) == FL_OK)
        status = find_json_label(scan, key, &json, &scratch, label, err);
    fl_buffer_free(&json);
    fl_buffer_free(&scratch);
    FL_TRY(status);
    return add_record(&scan->index->records, head, name, fl_text_trim(label), err);
}

static fl_status add_member(tar_scan *scan, struct archive_entry *entry, const char *name,
                            record_head head, fl_error *err)
{
    char extension[NAME_MAX + 1];
    const char *key = fl_label_extension_split(scan->how->label_extension, extension);
    if (key && head.kind == FL_MEMBER_FILE && fl_name_has_extension(name, extension))
        return add_json_label(scan, name, head, key, err);
    char label[FL_MAX_LABEL_BYTES + 1] = "";
    const char *text = "";
    if (head.kind == FL_MEMBER_HARD_LINK) {
        text = archive_entry_hardlink(entry);
    } else if (head.kind == FL_MEMBER_FILE && head.size <= FL_MAX_LABEL_BYTES &&
               fl_name_has_extension(name, scan->how->label_extension)) {
        if (archive_read_data(scan->archive, label, head.size) != head.size)
            return fail_to_read(scan, err);
        text = fl_text_trim(label + fl_text_mark_length(label, head.size));
    }
    return add_record(&scan->index->records, head, name, text, err);
}

static fl_status scan_members(tar_scan *scan, fl_error *err)
{
    char last[PATH_MAX] = "";
    int64_t end = 0; /* of the last member's bytes */
    struct archive_entry *entry;
    int result;
    /* A warning only says that a name is not in the locale's encoding. We want its bytes. */
    while ((result = archive_read_next_header(scan->archive, &entry)) == ARCHIVE_OK ||
           result == ARCHIVE_WARN) {
        const char *name = archive_entry_pathname(entry);
        snprintf(last, sizeof last, "%s", name ? name : "");
        record_head head = {kind_of(entry), archive_filter_bytes(scan->archive, 0), 0};
        head.size = head.kind == FL_MEMBER_FILE ? archive_entry_size(entry) : 0;
        if (head.size < 0 || head.size > scan->file_size - head.offset) {
            report_damage(scan, "truncated inside", last);
            return FL_OK;
        }
        FL_TRY(add_member(scan, entry, last, head, err));
        end = head.offset + head.size;
    }
    if (result != ARCHIVE_EOF && (end == 0 || is_system_error(scan)))
        return fail_to_read(scan, err);
    if (result != ARCHIVE_EOF || (end > 0 && scan->file_size - end < FL_TAR_BLOCK))
        report_damage(scan, "truncated or damaged after", last);
    return FL_OK;
}

/* Fills all of the index but `members`. */
static fl_status scan_shard(void *context, fl_object object, const fl_object_info *info,
                            fl_error *err)
{
    tar_scan *scan = context;
    scan->object = object;
    scan->file_size = info->size;
    scan->index->version = info->version;
    scan->index->records.size = 0;
    bool is_tar;
    fl_bytes start = {scan->block};
    FL_TRY(fl_object_read(scan->object, 0, scan->block, FL_TAR_BLOCK, &start.size, err));
    FL_TRY(fl_tar_recognise(scan->path, start, &is_tar, err));
    if (!is_tar || scan->file_size == 0)
        return fl_fail(err, FL_ERR_VALUE,
                       is_tar ? "the shard is empty; download or write it again"
                              : "not a tar file");
    if (!(scan->archive = archive_read_new()))
        return fl_fail_memory(err);
    archive_read_support_format_tar(scan->archive);
    /* Otherwise `cat a.tar b.tar` would lose b without a word. */
    archive_read_set_format_option(scan->archive, "tar", "read_concatenated_archives", "1");
    archive_read_set_format_option(scan->archive, "tar", "mac-ext", NULL);
    fl_status status =
        archive_read_open2(scan->archive, scan, NULL, read_block, skip_bytes, NULL) == ARCHIVE_OK
            ? scan_members(scan, err)
            : fail_to_read(scan, err);
    archive_read_free(scan->archive);
    return status;
}

/* Indexes */

/* The text at `*at`, which then moves past it; NULL if it does not end in time. */
static const char *take_text(const uint8_t **at, const uint8_t *end)
{
    const uint8_t *text = *at, *nul = memchr(text, '\0', end - text);
    *at = nul ? nul + 1 : end;
    return nul ? (const char *)text : NULL;
}

static fl_status parse_records(fl_tar_index *index, int64_t file_size, fl_error *err)
{
    index->members.size = 0;
    for (size_t done = 0; done < index->records.size;) {
        const uint8_t *at = index->records.data + done;
        const uint8_t *end = index->records.data + index->records.size;
        record_head head = {0};
        size_t head_size = FL_MIN(sizeof head, (size_t)(end - at));
        memcpy(&head, at, head_size);
        at += head_size;
        fl_member member = {(fl_member_kind)head.kind, head.offset, head.size};
        member.name = take_text(&at, end);
        member.text = take_text(&at, end);
        if (!member.text || strlen(member.name) >= PATH_MAX ||
            (uint64_t)head.kind >= FL_MEMBER_KIND_COUNT || head.offset < 0 || head.size < 0 ||
            head.size > file_size - head.offset)
            return fl_fail(err, FL_ERR_VALUE, "the index does not fit the shard");
        FL_TRY(fl_buffer_append(&index->members, &member, sizeof member, err));
        done = at - index->records.data;
    }
    return FL_OK;
}

fl_status fl_tar_index_open(const char *path, const fl_tar_indexing *how, fl_tar_index *index,
                            fl_error *err)
{
    fl_index_cache cache;
    FL_TRY(fl_storage_describe(how->storage, path, &cache.shard, err));
    index->version = cache.shard.version;
    bool has_cache =
        how->cache_folder &&
        fl_index_cache_locate(&cache, how->cache_folder, how->storage, path, how->label_extension);
    if (has_cache && fl_index_cache_load(&cache, &index->records) &&
        parse_records(index, cache.shard.size, err) == FL_OK)
        return FL_OK;

    fl_object object;
    FL_TRY(fl_storage_open(how->storage, path, &object, err));
    tar_scan scan = {.path = path, .how = how, .index = index};
    fl_status status = fl_container_index_version(object, scan_shard, &scan, &cache.shard, err);
    fl_object_close(object);
    FL_TRY(status);
    /* A damaged shard stays out of the cache, so that every run reports it. */
    if (has_cache && !index->is_damaged &&
        fl_index_cache_store(&cache, fl_buffer_bytes(&index->records), err) != FL_OK)
        snprintf(index->cache_fault, sizeof index->cache_fault, "%.63s", err->message);
    return parse_records(index, cache.shard.size, err);
}

void fl_tar_index_free(fl_tar_index *index)
{
    fl_buffer_free(&index->records);
    fl_buffer_free(&index->members);
}

uint64_t fl_tar_index_hash(const fl_tar_index *index)
{
    return XXH3_64bits(index->records.data, index->records.size);
}

/* A shard that was damaged when it was listed may be so again, in the same way. */
static fl_status hash_index(const fl_container *shard, fl_object object, uint64_t *hash,
                            fl_error *err)
{
    fl_object_info info;
    FL_TRY(fl_object_describe(object, &info, err));
    fl_tar_index index = {0};
    fl_tar_indexing how = {.label_extension = shard->label_extension, .log = &(fl_log){0}};
    tar_scan scan = {.path = shard->path, .how = &how, .index = &index};
    fl_status status = scan_shard(&scan, object, &info, err);
    *hash = fl_tar_index_hash(&index);
    if (status == FL_OK && index.is_damaged && *hash != shard->index_hash)
        status = fl_fail(err, FL_ERR_VALUE, "the shard is truncated");
    fl_tar_index_free(&index);
    return status;
}

const fl_container_type fl_container_tar = {
    .name = "tar", .noun = "shard", .hash_index = hash_index, .read = fl_container_read_plain};
