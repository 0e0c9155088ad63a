#include "pipeline/storage/remote/s3/xml.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <expat.h>

#include "pipeline/support/text.h"

/* Walking a document */

/* Called at the end of each element, with its path, such as /Error/Code, and its text. False ends
 * the walk. */
typedef bool element_visitor(void *context, const char *path, const char *text);

typedef struct {
    XML_Parser parser;
    element_visitor *visit;
    void *context;
    bool has_stopped; /* expat may make a few more calls */
    char path[256];
    char text[4 * PATH_MAX];
    size_t length;
} xml_walk;

static void stop(xml_walk *walk)
{
    walk->has_stopped = true;
    XML_StopParser(walk->parser, XML_FALSE);
}

static void on_start(void *context, const char *name, const char **attributes)
{
    (void)attributes;
    xml_walk *walk = context;
    size_t used = strlen(walk->path), room = sizeof walk->path - used;
    if ((size_t)snprintf(walk->path + used, room, "/%s", name) >= room)
        stop(walk);
    walk->length = 0;
}

static void on_text(void *context, const char *text, int length)
{
    xml_walk *walk = context;
    if (walk->length + length >= sizeof walk->text) {
        stop(walk);
        return;
    }
    memcpy(walk->text + walk->length, text, length);
    walk->length += length;
}

static void on_end(void *context, const char *name)
{
    xml_walk *walk = context;
    if (walk->has_stopped)
        return;
    walk->text[walk->length] = '\0';
    if (!walk->visit(walk->context, walk->path, walk->text))
        stop(walk);
    walk->path[strlen(walk->path) - strlen(name) - 1] = '\0';
    walk->length = 0;
}

static bool walk_document(fl_bytes xml, element_visitor *visit, void *context)
{
    xml_walk walk = {.parser = XML_ParserCreate(NULL), .visit = visit, .context = context};
    if (!walk.parser)
        return false;
    XML_SetUserData(walk.parser, &walk);
    XML_SetElementHandler(walk.parser, on_start, on_end);
    XML_SetCharacterDataHandler(walk.parser, on_text);
    bool is_whole =
        xml.size > 0 && xml.size <= INT_MAX &&
        XML_Parse(walk.parser, (const char *)xml.data, (int)xml.size, XML_TRUE) == XML_STATUS_OK;
    XML_ParserFree(walk.parser);
    return is_whole;
}

/* A page of a listing */

typedef struct {
    fl_s3_page *page;
    fl_s3_entry entry;
    bool is_listing, is_truncated, is_last, is_encoded, lacks_memory;
} page_reader;

static const fl_s3_entry blank_entry = {.etag = "", .size = -1};

static bool keep(page_reader *reader, const char *text, const char **copy)
{
    reader->lacks_memory = !(*copy = fl_arena_text(&reader->page->arena, text, strlen(text)));
    return !reader->lacks_memory;
}

static bool add_entry(page_reader *reader)
{
    fl_s3_entry entry = reader->entry;
    reader->entry = blank_entry;
    if (!entry.key || entry.size < 0)
        return false;
    reader->lacks_memory =
        fl_buffer_append(&reader->page->entries, &entry, sizeof entry, &(fl_error){0}) != FL_OK;
    return !reader->lacks_memory;
}

static bool visit_page(void *context, const char *path, const char *text)
{
    static const char root[] = "/ListBucketResult";
    page_reader *reader = context;
    if (!(reader->is_listing = strncmp(path, root, strlen(root)) == 0))
        return false;
    path += strlen(root);
    if (strcmp(path, "/Contents/Key") == 0)
        return keep(reader, text, &reader->entry.key);
    if (strcmp(path, "/Contents/ETag") == 0)
        return keep(reader, text, &reader->entry.etag);
    if (strcmp(path, "/Contents/Size") == 0)
        return fl_text_to_count(text, &reader->entry.size);
    if (strcmp(path, "/Contents") == 0)
        return add_entry(reader);
    if (strcmp(path, "/CommonPrefixes/Prefix") == 0) {
        reader->entry.size = 0;
        return keep(reader, text, &reader->entry.key) && add_entry(reader);
    }
    if (strcmp(path, "/NextContinuationToken") == 0 && *text)
        return keep(reader, text, &reader->page->next_token);
    if (strcmp(path, "/IsTruncated") == 0) {
        reader->is_last = strcasecmp(text, "false") == 0;
        reader->is_truncated = !reader->is_last;
    }
    if (strcmp(path, "/EncodingType") == 0)
        reader->is_encoded = strcmp(text, "url") == 0;
    return true;
}

/* S3 writes a space as +, and a + as %2B. False if the key holds a NUL. */
static bool decode_key(char *key)
{
    char *out = key;
    for (const char *in = key; *in; in++) {
        if (*in == '%' && isxdigit((unsigned char)in[1]) && isxdigit((unsigned char)in[2])) {
            if (!(*out++ = (char)strtol((char[]){in[1], in[2], '\0'}, NULL, 16)))
                return false;
            in += 2;
        } else {
            *out++ = (char)(*in == '+' ? ' ' : *in);
        }
    }
    *out = '\0';
    return true;
}

fl_status fl_s3_page_parse(fl_bytes xml, fl_s3_page *page, fl_error *err)
{
    page_reader reader = {.page = page, .entry = blank_entry};
    bool is_valid = walk_document(xml, visit_page, &reader) && reader.is_listing;
    if (reader.lacks_memory)
        return fl_fail_memory(err);
    /* The element that says whether keys are encoded may come after them. */
    const fl_s3_entry *entries = (const fl_s3_entry *)page->entries.data;
    for (size_t i = 0; reader.is_encoded && i < page->entries.size / sizeof *entries; i++)
        is_valid &= decode_key((char *)entries[i].key);
    if (!is_valid)
        return fl_fail(err, FL_ERR_VALUE,
                       "the server's answer is no S3 listing; is storage.endpoint that of its S3 "
                       "interface?");
    if (reader.is_truncated && !page->next_token)
        return fl_fail(err, FL_ERR_VALUE,
                       "the server cuts its listing short without saying how to go on; it has to "
                       "support ListObjectsV2");
    if (reader.is_last)
        page->next_token = NULL;
    return FL_OK;
}

void fl_s3_page_free(fl_s3_page *page)
{
    fl_buffer_free(&page->entries);
    fl_arena_free(&page->arena);
    page->next_token = NULL;
}

/* An error */

static bool visit_error(void *context, const char *path, const char *text)
{
    fl_s3_error *error = context;
    if (strcmp(path, "/Error/Code") == 0)
        snprintf(error->code, sizeof error->code, "%s", text);
    else if (strcmp(path, "/Error/Message") == 0)
        snprintf(error->message, sizeof error->message, "%.*s", (int)strcspn(text, "\n"), text);
    else if (strcmp(path, "/Error/Region") == 0)
        snprintf(error->region, sizeof error->region, "%s", text);
    return true;
}

fl_s3_error fl_s3_error_parse(fl_bytes xml)
{
    fl_s3_error error = {0};
    walk_document(xml, visit_error, &error);
    return error;
}
