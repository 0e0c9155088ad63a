#include "pipeline/engine/packet/check.h"

#include "pipeline/support/manifest.h"

enum {
    MAX_FRAMES = 16,
    WORK_PER_BYTE = 32,
    /* One thread reads them all, so a GPU's many threads do not shorten the wait. */
    MAX_TAPS = 1 << 16,
};

#define REQUIRE(condition, ...)                                \
    do {                                                       \
        if (!(condition))                                      \
            return fl_fail(err, FL_ERR_PROTOCOL, __VA_ARGS__); \
    } while (0)

static bool is_pack(const fl_packet_header *header)
{
    const fl_pack *pack = &header->pack;
    bool is_sound =
        (unsigned)pack->layout <= FL_NHWC && fl_is_bool(&pack->normalize) &&
        (fl_pack_holds_floats(pack) || (pack->dtype == header->dtype && !pack->normalize));
    for (int c = 0; is_sound && pack->normalize && c < header->channels; c++)
        is_sound = isfinite(pack->mean[c]) && isfinite(pack->std[c]) && pack->std[c] != 0;
    return is_sound;
}

static bool is_patchify(const fl_patchify *patchify)
{
    if (patchify->side == 0)
        return patchify->merge == 0 && patchify->frames == 0;
    return fl_is_within(patchify->side, 1, FL_MAX_PACKET_SIDE) &&
           fl_is_within(patchify->merge, 1, FL_MAX_PACKET_SIDE / patchify->side) &&
           fl_is_within(patchify->frames, 1, MAX_FRAMES) && (unsigned)patchify->layout <= FL_NHWC;
}

static bool is_mix(const fl_packet_header *header)
{
    const fl_packet_mix *mix = &header->mix;
    const fl_image_mix *drawn = &mix->drawn;
    if (!fl_is_within(mix->stage, 1, FL_MAX_STAGES - 1) || !fl_is_image_size(mix->size) ||
        !fl_is_bool(&drawn->reverse) || !fl_is_box(drawn->box) ||
        !fl_rect_contains(fl_rect_whole(mix->size), drawn->box))
        return false;
    size_t row_bytes = fl_packet_place_bytes(header, &(fl_packet_place){.size = mix->size});
    bool blends = drawn->kind == FL_MIX_BLEND && fl_pack_holds_floats(&header->pack) &&
                  drawn->weight >= 0 && drawn->weight <= 1;
    return (drawn->kind == FL_MIX_PASTE || blends) && header->patchify.side == 0 &&
           row_bytes * header->rows <= header->output_bytes;
}

fl_status fl_packet_check_header(const fl_packet_header *header, fl_error *err)
{
    REQUIRE(header->version == FL_PACKET_VERSION, "its version is %d, not %d", header->version,
            FL_PACKET_VERSION);
    REQUIRE(fl_is_within(header->rows, 1, FL_MAX_BATCH) &&
                fl_is_within(header->views, 1, FL_MAX_VIEWS) &&
                fl_pixel_format_of(header->dtype, header->channels) &&
                header->output_bytes <= FL_MAX_BATCH_BYTES,
            "its shape is not valid");
    REQUIRE(is_pack(header) && is_patchify(&header->patchify) &&
                fl_is_within(header->pack_stage, 1, FL_MAX_STAGES - 1) &&
                fl_is_bool(&header->fuse) && fl_is_bool(&header->fills_output),
            "its format is not valid");
    REQUIRE(header->mix.drawn.kind == FL_MIX_NONE || is_mix(header), "its mix is not valid");
    return FL_OK;
}

bool fl_packet_place_has_valid_size(const fl_packet_place *place)
{
    return fl_is_image_size(place->size) && fl_is_box(fl_rect_whole(place->padding));
}

fl_status fl_packet_check_place(const fl_packet_header *header, const fl_packet_place *place,
                                fl_error *err)
{
    fl_size size = place->size, padding = place->padding;
    REQUIRE(fl_packet_place_has_valid_size(place), "the size of its result is not valid");
    REQUIRE(header->patchify.side == 0 ||
                (fl_patchify_fits(&header->patchify, size) && fl_size_equal(padding, (fl_size){0})),
            "its result is not a whole number of patches");
    REQUIRE(place->offset <= header->output_bytes &&
                fl_packet_place_bytes(header, place) <= header->output_bytes - place->offset &&
                place->offset % fl_dtype_size(header->pack.dtype) == 0,
            "its result does not lie in the output");
    return FL_OK;
}

fl_status fl_packet_check_kind(fl_op_kind kind, fl_error *err)
{
    REQUIRE((unsigned)kind < FL_OP_KINDS && fl_op_classes[kind]->transport.is_sound,
            "no kernel runs a step of kind %u", (unsigned)kind);
    return FL_OK;
}

/* A thread goes through all the channels, so each three of them count as a pixel. */
static int64_t count_taps(const fl_op *op, int channels)
{
    const fl_op_transport *transport = &fl_op_class_of(op)->transport;
    int64_t taps = transport->count_taps ? transport->count_taps(op) : 1;
    return taps * ((channels - 1) / FL_COLOR_CHANNELS + 1);
}

/* A GPU batch sorts the steps by stage, after decoding, which is stage 0. */
fl_status fl_packet_check_op(const fl_packet_header *header, const fl_op *previous, const fl_op *op,
                             fl_error *err)
{
    const fl_op_class *class = fl_op_class_of(op);
    REQUIRE(fl_is_within(op->stage, previous ? previous->stage : 1, header->pack_stage) &&
                (class->run_packed || !previous || !fl_op_class_of(previous)->run_packed),
            "its %s step is out of order", class->name);
    REQUIRE(fl_is_image_size(op->out) && fl_op_accepts(op, header->dtype, header->channels) &&
                class->transport.is_sound(op, &header->pack),
            "its %s step is not valid", class->name);
    REQUIRE(count_taps(op, header->channels) <= MAX_TAPS,
            "its %s step reads over %d pixels for one", class->name, MAX_TAPS);
    return FL_OK;
}

static fl_status check_drawing(const fl_gpu_image *image, int input, const fl_op *op,
                               fl_rect shown[FL_MAX_INPUTS], fl_error *err)
{
    fl_rect sources[FL_MAX_INPUTS] = {0};
    fl_op_class_of(op)->partner_sources(op, sources);
    for (int drawn = 0; drawn < FL_MAX_INPUTS; drawn++) {
        if (fl_rect_is_empty(sources[drawn]))
            continue;
        const fl_plan *partner = drawn > input ? image->partners[drawn] : NULL;
        REQUIRE(partner && fl_rect_is_empty(shown[drawn]), "it cannot draw input %d", drawn);
        REQUIRE(fl_plan_count_before_pack(partner) == partner->count &&
                    (partner->count == 0 || partner->ops[partner->count - 1].stage <= op->stage),
                "it draws input %d too early", drawn);
        REQUIRE(fl_is_window(sources[drawn], fl_plan_size(partner)),
                "it draws more of input %d than there is", drawn);
        shown[drawn] = sources[drawn];
    }
    return FL_OK;
}

fl_status fl_packet_check_partners(const fl_gpu_image *image, int input,
                                   fl_rect shown[FL_MAX_INPUTS], fl_error *err)
{
    for (int view = 0; view < fl_packet_plan_count(image, input); view++) {
        const fl_plan *plan = fl_packet_plan(image, input, view);
        for (const fl_op *op = plan->ops; op < plan->ops + plan->count; op++)
            if (fl_op_class_of(op)->partner_sources)
                FL_TRY(check_drawing(image, input, op, shown, err));
    }
    int next = input + 1; /* only a lower input can draw it */
    REQUIRE(next == FL_MAX_INPUTS || !image->partners[next] || !fl_rect_is_empty(shown[next]),
            "nothing draws its input %d", next);
    return FL_OK;
}

int64_t fl_packet_work_limit(size_t work_area)
{
    return (int64_t)work_area * WORK_PER_BYTE;
}

static int64_t area_of(fl_rect rect)
{
    return (int64_t)rect.height * rect.width;
}

/* At most FL_MAX_OPS x MAX_TAPS x FL_MAX_PACKET_SIDE^2, which is 2^55. */
static int64_t work_of(const fl_plan *plan)
{
    int64_t work = area_of(plan->source_window);
    for (const fl_op *op = plan->ops; op < plan->ops + plan->count; op++)
        work += area_of(op->window) * count_taps(op, plan->channels);
    return work;
}

fl_status fl_packet_check_image(const fl_gpu_image *image, const fl_packet_place *places,
                                size_t work_area, int64_t *work, fl_error *err)
{
    *work = 0;
    for (int input = 0; input < FL_MAX_INPUTS; input++) {
        for (int view = 0; view < fl_packet_plan_count(image, input); view++) {
            const fl_plan *plan = fl_packet_plan(image, input, view);
            const fl_coded_image *coded = image->coded[input];
            REQUIRE(!coded || plan->dtype == FL_UINT8, "a coded image gives only uint8");
            fl_rect held = coded ? coded->window : image->pixels[input].rect;
            REQUIRE(fl_is_window(held, plan->source) && fl_rect_contains(held, plan->source_window),
                    "its source lacks pixels that its steps read");
            REQUIRE(input > 0 || fl_size_equal(fl_plan_size(plan), places[view].size),
                    "its steps do not give the size of its result");
            *work += work_of(plan);
        }
    }
    REQUIRE(*work <= fl_packet_work_limit(work_area), "it is too much work for the work area");
    return FL_OK;
}
