#include "fuzzing.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

void report_finding(const char *file, int line, const char *text)
{
    fprintf(stderr, "%s:%d: finding: %s\n", file, line, text);
    abort();
}

fl_bytes take_part(fl_bytes *input, const char *separator, size_t separator_size)
{
    const uint8_t *end = input->data + input->size;
    const uint8_t *found = memmem(input->data, input->size, separator, separator_size);
    const uint8_t *rest = found ? found + separator_size : end;
    fl_bytes part = {input->data, (found ? found : end) - input->data};
    *input = (fl_bytes){rest, end - rest};
    return part;
}

int take_byte(fl_bytes *input)
{
    if (input->size == 0)
        return 0;
    input->size--;
    return *input->data++;
}

char *copy_as_text(fl_bytes bytes)
{
    char *text = strndup((const char *)bytes.data, bytes.size);
    require(text);
    return text;
}

void write_bytes(const char *path, fl_bytes bytes)
{
    unlink(path); /* ext4 flushes a file that is truncated and rewritten */
    FILE *file = fopen(path, "wbe");
    require(file);
    require(fwrite(bytes.data, 1, bytes.size, file) == bytes.size);
    require(fclose(file) == 0);
    /* A reader sleeps until a new file is 10 ms old, which is far longer than an input takes. */
    struct timespec earlier;
    clock_gettime(CLOCK_REALTIME, &earlier);
    earlier.tv_sec -= 60;
    require(utimensat(AT_FDCWD, path, (struct timespec[]){earlier, earlier}, 0) == 0);
}

void seed_from(fl_bytes input)
{
    srand48((long)XXH3_64bits(input.data, input.size));
}

fl_rect random_rect(fl_size size)
{
    int top = (int)(lrand48() % size.height), left = (int)(lrand48() % size.width);
    return (fl_rect){top, left, 1 + (int)(lrand48() % (size.height - top)),
                     1 + (int)(lrand48() % (size.width - left))};
}

void require_same_pixels(const fl_patch *a, const fl_patch *b, fl_rect rect)
{
    require(a->channels == b->channels && a->dtype == b->dtype);
    for (int y = rect.top; y < rect.top + rect.height; y++)
        require(memcmp(fl_patch_at(a, y, rect.left), fl_patch_at(b, y, rect.left),
                       (size_t)rect.width * fl_patch_pixel_bytes(a)) == 0);
}
