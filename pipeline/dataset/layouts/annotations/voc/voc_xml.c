#include "pipeline/dataset/layouts/annotations/voc/voc_xml.h"

#include <ctype.h>
#include <expat.h>
#include <iconv.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "pipeline/dataset/layouts/annotations/label_text.h"
#include "pipeline/support/text.h"

/* The elements that are read. Those from FILENAME on hold text. */
typedef enum {
    DOCUMENT,
    ANNOTATION,
    SIZE,
    OBJECT,
    BNDBOX,
    FILENAME,
    WIDTH,
    HEIGHT,
    NAME,
    DIFFICULT,
    XMIN,
    YMIN,
    XMAX,
    YMAX,
    ELEMENT_COUNT
} element;

static const struct {
    const char *tag;
    element parent;
} elements[ELEMENT_COUNT] = {
    [ANNOTATION] = {"annotation", DOCUMENT},
    [SIZE] = {"size", ANNOTATION},
    [OBJECT] = {"object", ANNOTATION},
    [BNDBOX] = {"bndbox", OBJECT},
    [FILENAME] = {"filename", ANNOTATION},
    [WIDTH] = {"width", SIZE},
    [HEIGHT] = {"height", SIZE},
    [NAME] = {"name", OBJECT},
    [DIFFICULT] = {"difficult", OBJECT},
    [XMIN] = {"xmin", BNDBOX},
    [YMIN] = {"ymin", BNDBOX},
    [XMAX] = {"xmax", BNDBOX},
    [YMAX] = {"ymax", BNDBOX},
};

enum { MAX_DEPTH = 64, LONGEST_ENCODING = 40 };

typedef struct {
    XML_Parser parser;
    fl_arena *arena;
    fl_voc_file *file;
    element inside;
    int unread_depth; /* of the elements within it that mean nothing here, such as a part */
    unsigned seen;    /* a bit for each element within the present object */
    fl_voc_object object;
    fl_buffer objects, text;
    bool needs_ascii_names;          /* the encoding is unknown */
    char encoding[LONGEST_ENCODING]; /* one that the file declares and expat lacks */
    fl_status status;
    fl_error *err;
} reader;

static int present_line(const reader *r)
{
    /* Debian 13's expat prefers a function for 64 bits, which Debian 12's lacks. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    return (int)XML_GetCurrentLineNumber(r->parser);
#pragma GCC diagnostic pop
}

static fl_status enter(reader *r, const char *tag)
{
    element found = ANNOTATION;
    while (found < ELEMENT_COUNT && (r->unread_depth > 0 || elements[found].parent != r->inside ||
                                     strcasecmp(tag, elements[found].tag) != 0))
        found++;
    if (found == ELEMENT_COUNT) {
        if (r->inside == DOCUMENT)
            return fl_fail(r->err, FL_ERR_VALUE, "it starts with <%.40s>, not VOC's <annotation>",
                           tag);
        if (strcasecmp(tag, "object") == 0)
            return fl_fail(r->err, FL_ERR_VALUE, "an <object> must lie directly in <annotation>");
        if (++r->unread_depth > MAX_DEPTH)
            return fl_fail(r->err, FL_ERR_VALUE, "nested deeper than the limit of %d levels",
                           MAX_DEPTH);
        return FL_OK;
    }
    if (found == OBJECT) {
        r->object = (fl_voc_object){.line = present_line(r)};
        r->seen = 0;
    } else if (r->inside == OBJECT || r->inside == BNDBOX) {
        if (r->seen >> found & 1)
            return fl_fail(r->err, FL_ERR_VALUE, "the object has a second <%s>", tag);
        r->seen |= 1u << found;
    }
    r->inside = found;
    r->text.size = 0;
    return FL_OK;
}

/* Tools write 0 or nothing for a side that they do not know. */
static int side_from(const char *text)
{
    double side;
    bool is_number = fl_label_number(text, &side, &(fl_error){0}) == FL_OK;
    return is_number && side >= 1 && side <= INT_MAX ? (int)side : 0;
}

static fl_status take_name(reader *r, const char *text)
{
    if (!*text)
        return fl_fail(r->err, FL_ERR_VALUE, "the object's <name> is empty");
    for (const char *at = text; r->needs_ascii_names && *at; at++)
        if (!isascii((unsigned char)*at))
            return fl_fail(r->err, FL_ERR_VALUE,
                           "the name is not in UTF-8; save the file in UTF-8, or declare its "
                           "encoding in its first line");
    r->object.name = fl_arena_text(r->arena, text, strlen(text));
    return r->object.name ? FL_OK : fl_fail_memory(r->err);
}

static fl_status take_difficult(reader *r, const char *text)
{
    static const char *const noes[] = {"", "0", "0.0", "false", "False", "Unspecified", NULL};
    static const char *const yeses[] = {"1", "1.0", "true", "True", NULL};
    r->object.is_difficult = fl_text_find(text, yeses) >= 0;
    if (!r->object.is_difficult && fl_text_find(text, noes) < 0)
        return fl_fail(r->err, FL_ERR_VALUE, "<difficult> is '%.40s', and not 0 or 1", text);
    return FL_OK;
}

static fl_status take_image_name(reader *r, const char *text)
{
    for (const char *slash; (slash = strpbrk(text, "/\\"));)
        text = slash + 1;
    r->file->image_name = fl_arena_text(r->arena, text, strlen(text));
    return r->file->image_name ? FL_OK : fl_fail_memory(r->err);
}

static fl_status take_text(reader *r)
{
    FL_TRY(fl_buffer_append(&r->text, "", 1, r->err));
    const char *text = fl_text_trim((char *)r->text.data);
    fl_box *box = &r->object.box;
    double *const corners[] = {&box->x1, &box->y1, &box->x2, &box->y2};
    switch (r->inside) {
    case FILENAME:
        return take_image_name(r, text);
    case WIDTH:
        r->file->size.width = side_from(text);
        return FL_OK;
    case HEIGHT:
        r->file->size.height = side_from(text);
        return FL_OK;
    case NAME:
        return take_name(r, text);
    case DIFFICULT:
        return take_difficult(r, text);
    default:
        if (fl_label_number(text, corners[r->inside - XMIN], r->err) != FL_OK)
            return fl_error_context(r->err, "<%s>", elements[r->inside].tag);
        return FL_OK;
    }
}

static fl_status end_object(reader *r)
{
    static const element needed[] = {NAME, BNDBOX, XMIN, YMIN, XMAX, YMAX};
    for (size_t i = 0; i < FL_COUNT(needed); i++)
        if (!(r->seen >> needed[i] & 1))
            return fl_fail(r->err, FL_ERR_VALUE, "the object that ends here has no <%s>",
                           elements[needed[i]].tag);
    return fl_buffer_append(&r->objects, &r->object, sizeof r->object, r->err);
}

static fl_status leave(reader *r)
{
    if (r->unread_depth > 0) {
        r->unread_depth--;
        return FL_OK;
    }
    FL_TRY(r->inside >= FILENAME ? take_text(r) : r->inside == OBJECT ? end_object(r) : FL_OK);
    r->inside = elements[r->inside].parent;
    return FL_OK;
}

/* expat's handlers, which it may still call after it has been stopped */

static void stop_on_failure(reader *r, fl_status status)
{
    if ((r->status = status) == FL_OK)
        return;
    fl_error_context(r->err, "line %d", present_line(r));
    XML_StopParser(r->parser, XML_FALSE);
}

static void on_start(void *context, const char *tag, const char **attributes)
{
    (void)attributes;
    reader *r = context;
    if (r->status == FL_OK)
        stop_on_failure(r, enter(r, tag));
}

static void on_end(void *context, const char *tag)
{
    (void)tag;
    reader *r = context;
    if (r->status == FL_OK)
        stop_on_failure(r, leave(r));
}

static void on_text(void *context, const char *text, int length)
{
    reader *r = context;
    if (r->status != FL_OK || r->inside < FILENAME || r->unread_depth > 0)
        return;
    size_t start = r->text.size;
    stop_on_failure(r, fl_buffer_append(&r->text, text, length, r->err));
    for (size_t i = start; r->status == FL_OK && i < r->text.size; i++)
        if (r->text.data[i] == '\n' || r->text.data[i] == '\r')
            r->text.data[i] = ' ';
}

/* Entities could make a small file large, and no annotation tool declares any. */
static void on_doctype(void *context, const char *name, const char *system_id,
                       const char *public_id, int has_declarations)
{
    (void)name, (void)system_id, (void)public_id;
    reader *r = context;
    if (has_declarations)
        stop_on_failure(r, fl_fail(r->err, FL_ERR_VALUE, "a DOCTYPE's declarations are not read"));
}

static int on_unknown_encoding(void *context, const char *name, XML_Encoding *info)
{
    (void)info;
    reader *r = context;
    snprintf(r->encoding, sizeof r->encoding, "%s", name);
    return XML_STATUS_ERROR;
}

/* Parsing */

/* `encoding` overrules the file's own unless it is NULL. */
static fl_status parse_as(reader *r, fl_bytes xml, const char *encoding, enum XML_Error *problem)
{
    *r->file = (fl_voc_file){0};
    r->inside = DOCUMENT;
    r->unread_depth = 0;
    r->objects.size = 0;
    r->status = FL_OK;
    *problem = XML_ERROR_NO_MEMORY;
    if (!(r->parser = XML_ParserCreate(encoding)))
        return fl_fail_memory(r->err);
    XML_SetUserData(r->parser, r);
    XML_SetElementHandler(r->parser, on_start, on_end);
    XML_SetCharacterDataHandler(r->parser, on_text);
    XML_SetStartDoctypeDeclHandler(r->parser, on_doctype);
    XML_SetUnknownEncodingHandler(r->parser, on_unknown_encoding, r);
    XML_Parse(r->parser, (const char *)xml.data, (int)xml.size, XML_TRUE);
    *problem = XML_GetErrorCode(r->parser);
    if (r->status == FL_OK && *problem == XML_ERROR_NO_MEMORY)
        r->status = fl_fail_memory(r->err);
    else if (r->status == FL_OK && *problem != XML_ERROR_NONE)
        r->status = fl_fail(r->err, FL_ERR_VALUE, "line %d: its XML is malformed: %s",
                            present_line(r), XML_ErrorString(*problem));
    XML_ParserFree(r->parser);
    return r->status;
}

/* Leaves the text as it is if it is not in that encoding. */
static fl_status convert_to_utf8(const char *encoding, fl_arena *arena, fl_bytes *text,
                                 bool *is_converted, fl_error *err)
{
    size_t unread = text->size, capacity = 4 * text->size, room = capacity;
    char *in = (char *)text->data, *start = fl_arena_alloc(arena, capacity), *out = start;
    if (!start)
        return fl_fail_memory(err);
    iconv_t converter = iconv_open("UTF-8", encoding);
    *is_converted = (intptr_t)converter != -1;
    if (!*is_converted)
        return FL_OK;
    *is_converted = iconv(converter, &in, &unread, &out, &room) != (size_t)-1;
    iconv_close(converter);
    if (*is_converted)
        *text = (fl_bytes){(const uint8_t *)start, capacity - room};
    return FL_OK;
}

static fl_status parse(reader *r, fl_bytes xml)
{
    enum XML_Error problem;
    fl_status status = parse_as(r, xml, NULL, &problem);
    /* .NET declares UTF-16 for a string, however it is saved later. */
    if (problem == XML_ERROR_INCORRECT_ENCODING)
        status = parse_as(r, xml, "UTF-8", &problem);
    bool is_converted = false;
    if (problem == XML_ERROR_UNKNOWN_ENCODING)
        FL_TRY(convert_to_utf8(r->encoding, r->arena, &xml, &is_converted, r->err));
    if (is_converted)
        return parse_as(r, xml, "UTF-8", &problem);
    if (problem != XML_ERROR_INVALID_TOKEN && problem != XML_ERROR_UNKNOWN_ENCODING)
        return status;
    /* On Windows, tools write <path> in the local code page and declare none. Every byte is valid
     * in Latin-1, and a name in ASCII means the same in any of them. */
    r->needs_ascii_names = true;
    return parse_as(r, xml, "ISO-8859-1", &problem);
}

static fl_status keep_objects(const reader *r)
{
    void *objects = fl_arena_alloc(r->arena, r->objects.size);
    if (!objects)
        return fl_fail_memory(r->err);
    if (r->objects.size > 0)
        memcpy(objects, r->objects.data, r->objects.size);
    r->file->objects = objects;
    r->file->count = (int)(r->objects.size / sizeof(fl_voc_object));
    if (r->file->size.width == 0 || r->file->size.height == 0)
        r->file->size = (fl_size){0};
    return FL_OK;
}

fl_status fl_voc_parse(fl_bytes xml, fl_arena *arena, fl_voc_file *file, fl_error *err)
{
    /* XML allows nothing before its declaration, but templates leave a blank line there. */
    size_t start = xml.size > 0 ? fl_text_mark_length((const char *)xml.data, xml.size) : 0;
    while (start < xml.size && isspace(xml.data[start]))
        start++;
    if (start == xml.size)
        return fl_fail(err, FL_ERR_VALUE, "the file is empty");
    if (xml.size - start > 1 && xml.data[start + 1] == '?')
        xml = (fl_bytes){xml.data + start, xml.size - start};
    reader r = {.arena = arena, .file = file, .err = err};
    fl_status status = parse(&r, xml);
    if (status == FL_OK)
        status = keep_objects(&r);
    fl_buffer_free(&r.objects);
    fl_buffer_free(&r.text);
    return status;
}
