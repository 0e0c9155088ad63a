/* Mixup and CutMix of images that are already packed, in place. A thread takes one value's place
 * through all the images, so it reads each value once, and before it is overwritten. */
#include "kernels/cuda/launch.cuh"

namespace
{

struct paster {
    template <typename Value> FL_DEVICE Value mix(fl_dtype, fl_mix_weights, Value, Value partner)
    {
        return partner;
    }
};

struct blender {
    FL_DEVICE float mix(fl_dtype, fl_mix_weights weights, float own, float partner)
    {
        return fl_mix_float32(own, partner, weights);
    }

    FL_DEVICE uint16_t mix(fl_dtype dtype, fl_mix_weights weights, uint16_t own, uint16_t partner)
    {
        return dtype == FL_FLOAT16 ? fl_mix_float16(own, partner, weights)
                                   : fl_mix_bfloat16(own, partner, weights);
    }
};

/* Where value `i` of the box lies in an image. Neighbouring values stay neighbours. */
FL_DEVICE int64_t place_of(const fl_cuda_mix &mix, int64_t i)
{
    fl_pack_steps steps =
        fl_pack_steps_for(mix.pack.layout, mix.size.height, mix.size.width, mix.channels);
    const fl_rect &box = mix.drawn.box;
    int64_t length = box.width * steps.column, line = i / length;
    return i % length + fl_pack_place(steps, box.top + (int)(line % box.height), box.left,
                                      (int)(line / box.height));
}

template <typename Value>
FL_DEVICE Value &value_of(const fl_cuda_mix &mix, int image, int64_t place)
{
    int64_t values = (int64_t)mix.size.height * mix.size.width * mix.channels;
    return ((Value *)mix.data)[(mix.rows ? mix.rows[image] : image) * values + place];
}

template <typename Value, typename Op>
FL_ROOMY_KERNEL mix_images(fl_cuda_mix mix, fl_mix_weights weights, int64_t values)
{
    FL_FOR_THREADS (i, values) {
        int64_t place = place_of(mix, i);
        if (mix.drawn.reverse) {
            for (int low = 0, high = mix.count - 1; low <= high; low++, high--) {
                Value a = value_of<Value>(mix, low, place), b = value_of<Value>(mix, high, place);
                value_of<Value>(mix, low, place) = Op::mix(mix.pack.dtype, weights, a, b);
                value_of<Value>(mix, high, place) = Op::mix(mix.pack.dtype, weights, b, a);
            }
            continue;
        }
        Value before = value_of<Value>(mix, mix.count - 1, place);
        for (int image = 0; image < mix.count; image++) {
            Value own = value_of<Value>(mix, image, place);
            value_of<Value>(mix, image, place) = Op::mix(mix.pack.dtype, weights, own, before);
            before = own;
        }
    }
}

} // namespace

fl_status fl_cuda_run_mix(const fl_cuda_mix *mix, cudaStream_t stream, fl_error *err)
{
    assert(mix->drawn.kind != FL_MIX_NONE);
    size_t bytes = fl_dtype_size(mix->pack.dtype);
    auto *blends = bytes == 4 ? mix_images<float, blender> : mix_images<uint16_t, blender>;
    auto *pastes = bytes == 4   ? mix_images<float, paster>
                   : bytes == 2 ? mix_images<uint16_t, paster>
                                : mix_images<uint8_t, paster>;
    fl_cuda_mix boxed = *mix;
    bool is_blend = mix->drawn.kind == FL_MIX_BLEND;
    if (is_blend)
        boxed.drawn.box = fl_rect_whole(mix->size);
    int64_t values = (int64_t)boxed.drawn.box.height * boxed.drawn.box.width * mix->channels;
    if (values == 0)
        return FL_OK;
    return fl_cuda_launch(is_blend ? blends : pastes, fl_cuda_grid(fl_cuda_blocks_for(values), 1),
                          stream, err, boxed, fl_image_mix_weights(&mix->drawn), values);
}
