#include "zips.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <utime.h>

#include <libdeflate.h>

static void put(FILE *file, uint64_t number, int size)
{
    for (int i = 0; i < size; i++)
        fputc((int)(number >> 8 * i & 0xff), file);
}

/* Writes the member to `file`, and its entry to `directory`. */
static void put_member(FILE *file, FILE *directory, const zip_member *m, int64_t offset,
                       bool is_zip64)
{
    size_t name_size = strlen(m->name);
    bool is_empty = m->hole || m->name[name_size - 1] == '/';
    const char *contents = m->contents ? m->contents : is_empty ? "" : m->name, *stored = contents;
    size_t length = strlen(contents), stored_length = length;
    char deflated[4096];
    if (m->method == ZIP_DEFLATED) {
        struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(6);
        stored_length =
            libdeflate_deflate_compress(compressor, contents, length, deflated, sizeof deflated);
        libdeflate_free_compressor(compressor);
        stored = deflated;
    }
    uint64_t facts[] = {libdeflate_crc32(0, contents, length), stored_length + m->hole,
                        length + m->hole};

    fputs("PK\3\4", file);
    put(file, 20, 2), put(file, m->flags, 2), put(file, m->method, 2), put(file, 0, 4);
    for (int i = 0; i < 3; i++)
        put(file, m->flags & ZIP_DESCRIPTOR ? 0 : facts[i], 4);
    put(file, name_size, 2), put(file, m->local_extra_bytes, 2);
    fputs(m->name, file);
    for (int i = 0; i < m->local_extra_bytes; i++)
        fputc(0, file);
    fwrite(stored, 1, stored_length, file);
    if (m->hole)
        assert_int_equal(fseeko(file, m->hole, SEEK_CUR), 0);
    if (m->flags & ZIP_DESCRIPTOR)
        fputs("PK\7\10", file), put(file, facts[0], 4), put(file, facts[1], 4),
            put(file, facts[2], 4);

    fputs("PK\1\2", directory);
    put(directory, m->is_from_windows ? 20 : 3 << 8 | 20, 2), put(directory, 20, 2);
    put(directory, m->flags, 2), put(directory, m->method, 2), put(directory, 0, 4);
    for (int i = 0; i < 3; i++)
        put(directory, is_zip64 && i > 0 ? UINT32_MAX : facts[i], 4);
    put(directory, name_size, 2), put(directory, m->central_extras.size + (is_zip64 ? 28 : 0), 2);
    put(directory, 0, 6), put(directory, m->is_link ? (uint64_t)S_IFLNK << 16 : 0, 4);
    put(directory, is_zip64 ? UINT32_MAX : offset, 4);
    fputs(m->name, directory);
    if (m->central_extras.data)
        fwrite(m->central_extras.data, 1, m->central_extras.size, directory);
    if (is_zip64) {
        put(directory, 1, 2), put(directory, 24, 2);
        put(directory, facts[2], 8), put(directory, facts[1], 8), put(directory, offset, 8);
    }
}

void write_zip(const char *path, zip_style style, const zip_member *members, size_t count)
{
    char *entries;
    size_t size;
    FILE *file = fopen(path, "wbe"), *directory = open_memstream(&entries, &size);
    assert_true(file && directory);
    fputs(style.prefix ? style.prefix : "", file);
    int64_t start = ftello(file);
    for (size_t i = 0; i < count; i++)
        put_member(file, directory, &members[i], ftello(file) - start, style.is_zip64);
    assert_int_equal(fclose(directory), 0);
    int64_t offset = ftello(file) - start;
    fwrite(entries, 1, size, file);
    free(entries);
    if (style.is_zip64) {
        fputs("PK\6\6", file), put(file, 44, 8), put(file, 45, 2), put(file, 45, 2),
            put(file, 0, 8);
        put(file, count, 8), put(file, count, 8), put(file, size, 8), put(file, offset, 8);
        fputs("PK\6\7", file), put(file, 0, 4), put(file, offset + size, 8), put(file, 1, 4);
    }
    uint64_t mask = style.is_zip64 ? UINT64_MAX : 0;
    const char *comment = style.comment ? style.comment : "";
    fputs("PK\5\6", file), put(file, 0, 4), put(file, count | mask, 2), put(file, count | mask, 2);
    put(file, size | mask, 4), put(file, offset | mask, 4), put(file, strlen(comment), 2);
    fputs(comment, file);
    assert_int_equal(fclose(file), 0);
    /* A file that has only just been written would be waited for. */
    static time_t time;
    time++;
    assert_int_equal(utime(path, &(struct utimbuf){time, time}), 0);
}
