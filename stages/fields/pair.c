/* What the two types share, and the type image. mask.c has the type mask. */
#include "stages/fields/pair.h"

int fl_pair_scale_of(fl_size partner, fl_size image)
{
    int scale = partner.width / image.width;
    return scale <= FL_MAX_PAIR_SCALE && fl_size_equal(partner, fl_size_enlarged(image, scale))
               ? scale
               : 0;
}

fl_status fl_pair_check_size(int scale, fl_size partner, fl_size image, fl_error *err)
{
    if (fl_size_equal(partner, fl_size_enlarged(image, scale)))
        return FL_OK;
    fl_error_set(err, FL_ERR_BAD_SAMPLE, "it is %s, but the image is %s",
                 fl_size_describe(partner).text, fl_size_describe(image).text);
    if (fl_pair_scale_of(partner, image) > 0)
        return fl_error_append(err, ", and the field's scale is %d", scale);
    if (fl_pair_scale_of(image, partner) > 0)
        return fl_error_append(
            err, "; make the smaller of the two the source, and the larger the field");
    return fl_error_append(err, ", of which that is no whole multiple up to %d", FL_MAX_PAIR_SCALE);
}

fl_status fl_pair_follow(const fl_field *field, const fl_plan *image, fl_dtype dtype, fl_plan *own,
                         fl_error *err)
{
    fl_pairing pairing = field->pairing;
    pairing.dtype = dtype;
    if (fl_plan_follow_pair(own, image, &pairing, err) != FL_OK)
        return fl_error_context(err, "the field '%s' is %d times as large as the image",
                                field->name, field->pairing.scale);
    return FL_OK;
}

fl_status fl_pair_probe(const fl_field *field, const fl_field_input *input, fl_decoder *decoder,
                        const fl_decode_opts *opts, fl_error *err)
{
    fl_size size;
    FL_TRY(fl_decoder_probe_sparse(decoder, opts, input->value, input->sparse, &size, err));
    return fl_pair_check_size(field->pairing.scale, size, input->plan->source, err);
}

static fl_shape shape(const fl_field *field, const fl_format *format, int64_t count, fl_size size,
                      fl_dtype *dtype)
{
    (void)format;
    *dtype = field->pack.dtype;
    return fl_stacked_shape(field->pack.layout, field->pairing.channels, count, size);
}

static fl_status probe(const fl_field *field, const fl_field_input *input, fl_decoder *decoder,
                       fl_decode_opts *opts, fl_error *err)
{
    *opts = field->decode;
    return fl_pair_probe(field, input, decoder, opts, err);
}

static void write_row(const fl_field *field, const fl_kernels *kernels, const fl_patch *pixels,
                      fl_size padded, void *row)
{
    fl_pack_run(kernels, &field->pack, pixels, padded, row);
}

const fl_field_type fl_field_paired_image = {
    .name = "image",
    .per_view = true,
    .is_binary = true,
    .options = (const char *const[]){"folder", "suffix", "scale", "fill", "channels", "nearest",
                                     "mean", "std", "dtype", "range", "nodata", NULL},
    .shape = shape,
    .follow = fl_pair_follow,
    .probe = probe,
    .write = write_row,
};
