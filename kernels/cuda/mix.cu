/* Mixup and CutMix of images that are already packed. */
#include "kernels/cuda/launch.cuh"

namespace
{

FL_DEVICE bool in_box(const fl_cuda_mix &mix, int64_t value)
{
    int64_t pixel = mix.pack.layout == FL_NCHW ? value : value / mix.channels;
    int y = (int)(pixel / mix.size.width % mix.size.height) - mix.box.top;
    int x = (int)(pixel % mix.size.width) - mix.box.left;
    return y >= 0 && y < mix.box.height && x >= 0 && x < mix.box.width;
}

FL_DEVICE float blend(const fl_cuda_mix &mix, float own, float partner)
{
    return fl_mix_float32(own, partner, mix.weights);
}

FL_DEVICE uint16_t blend(const fl_cuda_mix &mix, uint16_t own, uint16_t partner)
{
    return mix.pack.dtype == FL_FLOAT16 ? fl_mix_float16(own, partner, mix.weights)
                                        : fl_mix_bfloat16(own, partner, mix.weights);
}

template <typename Value, bool PASTES> FL_KERNEL mix_images(fl_cuda_mix mix)
{
    int64_t values = (int64_t)mix.size.height * mix.size.width * mix.channels;
    FL_FOR_IMAGES(i, mix.count)
    {
        int64_t partner = mix.reverse ? mix.count - 1 - i : (i + mix.count - 1) % mix.count;
        const Value *own = (const Value *)mix.src + i * values;
        const Value *other = (const Value *)mix.src + partner * values;
        Value *out = (Value *)mix.dst + i * values;
        FL_FOR_THREADS (at, values) {
            if constexpr (PASTES)
                out[at] = in_box(mix, at) ? other[at] : own[at];
            else
                out[at] = blend(mix, own[at], other[at]);
        }
    }
}

} // namespace

fl_status fl_cuda_run_mix(const fl_cuda_mix *mix, cudaStream_t stream, fl_error *err)
{
    size_t bytes = fl_dtype_size(mix->pack.dtype);
    auto *blends = bytes == 4 ? mix_images<float, false> : mix_images<uint16_t, false>;
    auto *pastes = bytes == 4   ? mix_images<float, true>
                   : bytes == 2 ? mix_images<uint16_t, true>
                                : mix_images<uint8_t, true>;
    int64_t values = (int64_t)mix->size.height * mix->size.width * mix->channels;
    return fl_cuda_launch(mix->pastes ? pastes : blends,
                          fl_cuda_grid(fl_cuda_blocks_for(values), mix->count), stream, err, *mix);
}
