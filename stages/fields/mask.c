/* A segmentation mask, the built-in one or a declared one. It takes the main image's geometry and
 * none of its changes of color. */
#include "stages/fields/pair.h"

static fl_shape shape(const fl_field *field, const fl_format *format, int64_t count, fl_size size,
                      fl_dtype *dtype)
{
    (void)field, (void)format;
    *dtype = FL_INT64;
    return (fl_shape){3, {count, size.height, size.width}};
}

void fl_mask_field_init(fl_field *field, fl_mask_rule rule, int fill)
{
    bool is_wide = FL_MAX(rule.table.largest_label, fill) > UINT8_MAX;
    field->rule = rule;
    field->fill = fill;
    field->pairing = (fl_pairing){
        .channels = 1, .is_nearest = true, .fill = fill, .dtype = is_wide ? FL_UINT16 : FL_UINT8};
}

static fl_status follow(const fl_field *field, const fl_plan *image, fl_dtype dtype, fl_plan *own,
                        fl_error *err)
{
    (void)err;
    if (field->keeps_size)
        fl_plan_start(own, image->source, dtype, 1);
    else
        fl_plan_follow(own, image, dtype, field->fill);
    return FL_OK;
}

static fl_decode_opts decode_opts(const fl_field *field, const fl_format *format)
{
    fl_decode_opts opts = fl_decode_opts_for_masks(format->decode, &field->rule);
    opts.dtype = field->pairing.dtype;
    return opts;
}

static fl_status probe(const fl_field *field, const fl_field_input *input, fl_decoder *decoder,
                       fl_decode_opts *opts, fl_error *err)
{
    *opts = decode_opts(field, input->format);
    return fl_decoder_probe_mask(decoder, opts, input->value, input->sparse, input->plan->source,
                                 err);
}

static fl_status probe_paired(const fl_field *field, const fl_field_input *input,
                              fl_decoder *decoder, fl_decode_opts *opts, fl_error *err)
{
    *opts = decode_opts(field, input->format);
    return fl_pair_probe(field, input, decoder, opts, err);
}

static void write_row(const fl_field *field, const fl_kernels *kernels, const fl_patch *pixels,
                      fl_size padded, void *row)
{
    (void)kernels;
    fl_pack_mask(pixels, padded, field->fill, row);
}

static void blank(const fl_field *field, void *row, size_t bytes)
{
    int64_t *labels = row;
    for (size_t i = 0; i < bytes / sizeof *labels; i++)
        labels[i] = field->fill;
}

const fl_field_type fl_field_mask = {
    .name = "mask",
    .per_view = true,
    .shape = shape,
    .follow = follow,
    .probe = probe,
    .write = write_row,
    .blank = blank,
};

const fl_field_type fl_field_paired_mask = {
    .name = "mask",
    .per_view = true,
    .is_binary = true,
    .options = (const char *const[]){"folder", "suffix", "scale", "fill", "mask_labels",
                                     "mask_threshold", NULL},
    .shape = shape,
    .follow = fl_pair_follow,
    .probe = probe_paired,
    .write = write_row,
    .blank = blank,
};
