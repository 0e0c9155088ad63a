/* libjpeg takes no coefficients from outside, except through the virtual arrays of buffered-image
 * mode. So it is given an empty file, which has headers but no data, and a memory manager whose
 * virtual arrays are our blocks. */
#include "stages/decode/jpeg/reconstructor.h"

#include <setjmp.h>
#include <stdlib.h>

enum { START = 0xd8, FRAME = 0xc1, TABLES = 0xc4, SCAN = 0xda, MAX_EMPTY_FILE_BYTES = 128 };

/* libjpeg leaves this type for its memory manager to define. */
struct jvirt_barray_control {
    int component;
    JBLOCKROW rows[MAX_SAMP_FACTOR];
};

struct fl_reconstructor {
    struct jpeg_decompress_struct info;
    struct jpeg_error_mgr errors;
    jmp_buf on_failure;
    fl_blocks *blocks;
    struct jvirt_barray_control arrays[FL_MAX_COMPONENTS];
    unsigned requests;
    uint8_t empty_file[MAX_EMPTY_FILE_BYTES];
};

static _Noreturn void on_error(j_common_ptr info)
{
    fl_reconstructor *reconstructor = info->client_data;
    longjmp(reconstructor->on_failure, 1);
}

/* libjpeg warns that the empty file has no data. */
static void ignore_message(j_common_ptr info, int level)
{
    (void)info, (void)level;
}

static jvirt_barray_ptr request_array(j_common_ptr info, int pool, boolean zeroed, JDIMENSION width,
                                      JDIMENSION height, JDIMENSION rows_at_once)
{
    (void)pool, (void)zeroed, (void)width, (void)height, (void)rows_at_once;
    fl_reconstructor *reconstructor = info->client_data;
    return &reconstructor->arrays[reconstructor->requests++ % FL_MAX_COMPONENTS];
}

/* libjpeg writes blocks only while it reads the empty file, before it asks for any of ours. */
static JBLOCKARRAY access_array(j_common_ptr info, jvirt_barray_ptr array, JDIMENSION first,
                                JDIMENSION count, boolean to_write)
{
    fl_blocks *blocks = ((fl_reconstructor *)info->client_data)->blocks;
    for (JDIMENSION i = 0; i < count; i++)
        array->rows[i] =
            to_write ? blocks->row : fl_blocks_row(blocks, array->component, (int)(first + i));
    return array->rows;
}

static bool create_decompressor(fl_reconstructor *reconstructor)
{
    j_decompress_ptr info = &reconstructor->info;
    info->client_data = reconstructor;
    info->err = jpeg_std_error(&reconstructor->errors);
    reconstructor->errors.error_exit = on_error;
    reconstructor->errors.emit_message = ignore_message;
    if (setjmp(reconstructor->on_failure))
        return false;
    jpeg_create_decompress(info);
    info->mem->request_virt_barray = request_array;
    info->mem->access_virt_barray = access_array;
    for (int c = 0; c < FL_MAX_COMPONENTS; c++)
        info->quant_tbl_ptrs[c] = jpeg_alloc_quant_table((j_common_ptr)info);
    return true;
}

fl_reconstructor *fl_reconstructor_new(void)
{
    fl_reconstructor *reconstructor = calloc(1, sizeof *reconstructor);
    if (reconstructor && !create_decompressor(reconstructor))
        fl_reconstructor_destroy(&reconstructor);
    return reconstructor;
}

void fl_reconstructor_destroy(fl_reconstructor **reconstructor)
{
    if (!*reconstructor)
        return;
    jpeg_destroy_decompress(&(*reconstructor)->info);
    free(*reconstructor);
    *reconstructor = NULL;
}

#define PUT(at, ...) mempcpy(at, (uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__}))

/* Gives the length. Component c has quantisation table c, and each Huffman table a single code. */
static size_t write_empty_file(uint8_t *file, const fl_jpeg *jpeg, fl_size size)
{
    int count = jpeg->component_count;
    uint8_t *at = PUT(file, 0xff, START);
    for (int kind = 0; kind < 2; kind++)
        at = PUT(at, 0xff, TABLES, 0, 20, kind << 4, 1, [21] = 0);
    at = PUT(at, 0xff, FRAME, 0, 8 + 3 * count, 8);
    at = PUT(at, size.height >> 8, size.height, size.width >> 8, size.width, count);
    for (int c = 0; c < count; c++) {
        fl_size blocks = jpeg->components[c].sampling;
        at = PUT(at, c + 1, blocks.width << 4 | blocks.height, c);
    }
    at = PUT(at, 0xff, SCAN, 0, 6 + 2 * count, count);
    for (int c = 0; c < count; c++)
        at = PUT(at, c + 1, 0);
    at = PUT(at, 0, FL_LAST_COEFFICIENT, 0, 0xff, JPEG_EOI);
    return at - file;
}

static void read_empty_file(fl_reconstructor *reconstructor, j_decompress_ptr model, fl_size size)
{
    const fl_jpeg *jpeg = reconstructor->blocks->scan->jpeg;
    j_decompress_ptr info = &reconstructor->info;
    jpeg_abort_decompress(info);
    jpeg_mem_src(info, reconstructor->empty_file,
                 write_empty_file(reconstructor->empty_file, jpeg, size));
    jpeg_read_header(info, TRUE);
    for (int c = 0; c < info->num_components; c++)
        memcpy(info->quant_tbl_ptrs[c]->quantval, jpeg->components[c].steps,
               sizeof jpeg->components[c].steps);
    info->jpeg_color_space = model->jpeg_color_space;
    info->out_color_space = model->out_color_space;
    info->scale_num = model->scale_num;
    info->scale_denom = model->scale_denom;
    info->buffered_image = TRUE;
    jpeg_start_decompress(info);
    while (!jpeg_input_complete(info))
        jpeg_consume_input(info);
    jvirt_barray_ptr *arrays = jpeg_read_coefficients(info);
    for (int c = 0; c < info->num_components; c++)
        arrays[c]->component = c;
}

bool fl_reconstructor_run(fl_reconstructor *reconstructor, j_decompress_ptr model,
                          fl_blocks *blocks, fl_size size, const fl_patch *pixels)
{
    reconstructor->blocks = blocks;
    if (setjmp(reconstructor->on_failure))
        return false;
    read_empty_file(reconstructor, model, size);
    jpeg_start_output(&reconstructor->info, 1);
    fl_jpeg_read_rows(&reconstructor->info, pixels);
    return true;
}
