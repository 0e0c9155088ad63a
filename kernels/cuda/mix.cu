/* Mixup and CutMix of images that are already packed, in place. A thread takes one value's place
 * through all the images, so it reads each value once, and before it is overwritten. */
#include "kernels/cuda/launch.cuh"

namespace
{

struct paster {
    template <typename Value> FL_DEVICE Value mix(const fl_cuda_mix &, Value, Value partner)
    {
        return partner;
    }
};

struct blender {
    FL_DEVICE float mix(const fl_cuda_mix &mix, float own, float partner)
    {
        return fl_mix_float32(own, partner, mix.weights);
    }

    FL_DEVICE uint16_t mix(const fl_cuda_mix &mix, uint16_t own, uint16_t partner)
    {
        return mix.pack.dtype == FL_FLOAT16 ? fl_mix_float16(own, partner, mix.weights)
                                            : fl_mix_bfloat16(own, partner, mix.weights);
    }
};

/* Where value `i` of the box lies in an image. Neighbouring values stay neighbours. */
FL_DEVICE int64_t place_of(const fl_cuda_mix &mix, int64_t i)
{
    fl_pack_steps steps =
        fl_pack_steps_for(mix.pack.layout, mix.size.height, mix.size.width, mix.channels);
    int64_t length = mix.box.width * steps.column, line = i / length;
    return i % length + fl_pack_place(steps, mix.box.top + (int)(line % mix.box.height),
                                      mix.box.left, (int)(line / mix.box.height));
}

template <typename Value>
FL_DEVICE Value &value_of(const fl_cuda_mix &mix, int image, int64_t place)
{
    int64_t values = (int64_t)mix.size.height * mix.size.width * mix.channels;
    return ((Value *)mix.data)[(mix.rows ? mix.rows[image] : image) * values + place];
}

template <typename Value, typename Op> FL_ROOMY_KERNEL mix_images(fl_cuda_mix mix, int64_t values)
{
    FL_FOR_THREADS (i, values) {
        int64_t place = place_of(mix, i);
        if (mix.reverse) {
            for (int low = 0, high = mix.count - 1; low <= high; low++, high--) {
                Value a = value_of<Value>(mix, low, place), b = value_of<Value>(mix, high, place);
                value_of<Value>(mix, low, place) = Op::mix(mix, a, b);
                value_of<Value>(mix, high, place) = Op::mix(mix, b, a);
            }
            continue;
        }
        Value before = value_of<Value>(mix, mix.count - 1, place);
        for (int image = 0; image < mix.count; image++) {
            Value own = value_of<Value>(mix, image, place);
            value_of<Value>(mix, image, place) = Op::mix(mix, own, before);
            before = own;
        }
    }
}

} // namespace

fl_status fl_cuda_run_mix(const fl_cuda_mix *mix, cudaStream_t stream, fl_error *err)
{
    size_t bytes = fl_dtype_size(mix->pack.dtype);
    auto *blends = bytes == 4 ? mix_images<float, blender> : mix_images<uint16_t, blender>;
    auto *pastes = bytes == 4   ? mix_images<float, paster>
                   : bytes == 2 ? mix_images<uint16_t, paster>
                                : mix_images<uint8_t, paster>;
    fl_cuda_mix boxed = *mix;
    if (!mix->pastes)
        boxed.box = fl_rect_whole(mix->size);
    int64_t values = (int64_t)boxed.box.height * boxed.box.width * mix->channels;
    if (values == 0)
        return FL_OK;
    return fl_cuda_launch(mix->pastes ? pastes : blends,
                          fl_cuda_grid(fl_cuda_blocks_for(values), 1), stream, err, boxed, values);
}
