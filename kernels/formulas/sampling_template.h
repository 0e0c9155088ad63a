/* The body of sampling.h, which includes it once for each FL_REAL. */
#ifdef FL_REAL

/* The pixels along one axis that a position blends. */
typedef struct {
    int index[FL_MAX_TAPS];
    FL_REAL weight[FL_MAX_TAPS];
} FL_TYPED(fl_taps);

/* The weights of 1, 2 or 4 neighbours, for a position `t` past the pixel before it. */
FL_FORMULA void FL_TYPED(fl_tap_weights)(int count, FL_REAL t, FL_REAL *weight)
{
    if (count == 1) {
        weight[0] = 1;
    } else if (count == 2) {
        weight[0] = 1 - t;
        weight[1] = t;
    } else {
        weight[0] = FL_CUBIC_FAR(t + 1, FL_CUBIC_A);
        weight[1] = FL_CUBIC_NEAR(t, FL_CUBIC_A);
        weight[2] = FL_CUBIC_NEAR(1 - t, FL_CUBIC_A);
        weight[3] = FL_CUBIC_FAR(2 - t, FL_CUBIC_A);
    }
}

/* The order of the additions is part of the answer. */
FL_FORMULA FL_REAL FL_TYPED(fl_blend)(int count, const FL_REAL *weight, const FL_REAL *value)
{
    FL_REAL sum = weight[0] * value[0];
    for (int k = 1; k < count; k++)
        sum += weight[k] * value[k];
    return sum;
}

/* From a grid's -1..1 to a position. */
FL_FORMULA FL_REAL FL_TYPED(fl_unnormalize)(FL_REAL g, int length, bool align_corners)
{
    FL_REAL half_span = (FL_REAL)(align_corners ? length - 1 : length) / 2;
    return (g + 1) * half_span - (align_corners ? 0.0f : 0.5f);
}

FL_FORMULA FL_REAL FL_TYPED(fl_fold)(FL_REAL value, FL_REAL period)
{
    FL_REAL phase = FL_LIBM(fmod)(FL_LIBM(fabs)(value), period);
    return phase < period - phase ? phase : period - phase;
}

FL_FORMULA FL_REAL FL_TYPED(fl_pad)(const fl_sampling *sampling, FL_REAL p, int length)
{
    FL_REAL last = (FL_REAL)(length - 1);
    if (sampling->padding_mode == FL_PAD_ZEROS)
        return p;
    if (sampling->padding_mode == FL_PAD_REFLECTION && length > 1)
        p = sampling->align_corners ? FL_TYPED(fl_fold)(p, 2 * last)
                                    : FL_TYPED(fl_fold)(p + 0.5f, 2 * (FL_REAL)length) - 0.5f;
    return p < 0 ? 0 : p > last ? last : p;
}

/* Compares first, because converting a huge position is undefined. */
FL_FORMULA int FL_TYPED(fl_tap_index)(FL_REAL whole, int length)
{
    return whole >= 0 && (double)whole < length ? (int)whole : FL_OUTSIDE;
}

/* `p` is finite. As in PyTorch, bicubic pads each tap while the other modes pad the position. */
FL_FORMULA void FL_TYPED(fl_sample_taps)(const fl_sampling *sampling, int count, FL_REAL p,
                                         int length, FL_TYPED(fl_taps) * taps)
{
    if (count < 4)
        p = FL_TYPED(fl_pad)(sampling, p, length);
    FL_REAL whole = count == 1 ? FL_LIBM(rint)(p) : FL_LIBM(floor)(p);
    FL_TYPED(fl_tap_weights)(count, p - whole, taps->weight);
    FL_UNROLL
    for (int k = 0; k < count; k++) {
        FL_REAL tap = count < 4 ? whole + (FL_REAL)k
                                : FL_TYPED(fl_pad)(sampling, whole + (FL_REAL)(k - 1), length);
        taps->index[k] = FL_TYPED(fl_tap_index)(tap, length);
    }
}

/* Blends each row of taps, then the rows. */
FL_FORMULA FL_REAL FL_TYPED(fl_sample_plane)(int count, const FL_TYPED(fl_taps) * across,
                                             const FL_TYPED(fl_taps) * down, const FL_REAL *plane,
                                             int width)
{
    FL_REAL rows[FL_MAX_TAPS] = {0}, taps[FL_MAX_TAPS] = {0};
    for (int j = 0; j < count; j++) {
        for (int k = 0; k < count; k++) {
            int y = down->index[j], x = across->index[k];
            taps[k] = y == FL_OUTSIDE || x == FL_OUTSIDE ? 0 : plane[(int64_t)y * width + x];
        }
        rows[j] = FL_TYPED(fl_blend)(count, across->weight, taps);
    }
    return FL_TYPED(fl_blend)(count, down->weight, rows);
}

/* Every channel of one point of the grid. */
FL_FORMULA void FL_TYPED(fl_grid_sample_point)(const fl_grid_task *task, int count, int64_t point)
{
    const FL_REAL *src = (const FL_REAL *)task->src, *grid = (const FL_REAL *)task->grid;
    FL_REAL *dst = (FL_REAL *)task->dst + point;
    bool corners = task->sampling.align_corners;
    FL_REAL x = FL_TYPED(fl_unnormalize)(grid[2 * point], task->width, corners);
    FL_REAL y = FL_TYPED(fl_unnormalize)(grid[2 * point + 1], task->height, corners);
    if (!isfinite(x) || !isfinite(y)) {
        for (int64_t c = 0; c < task->channels; c++)
            dst[c * task->points] = 0;
        return;
    }
    FL_TYPED(fl_taps) across, down;
    FL_TYPED(fl_sample_taps)(&task->sampling, count, x, task->width, &across);
    FL_TYPED(fl_sample_taps)(&task->sampling, count, y, task->height, &down);
    for (int64_t c = 0; c < task->channels; c++)
        dst[c * task->points] = FL_TYPED(fl_sample_plane)(
            count, &across, &down, src + c * task->height * task->width, task->width);
}

#undef FL_REAL
#undef FL_TYPED
#undef FL_LIBM
#endif
