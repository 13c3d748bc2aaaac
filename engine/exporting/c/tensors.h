/* Copies between the caller's contiguous floats and a tensor as it is stored in its buffer. */

static void copy_run(const Tensor *t, char *raw, long at, long step, long count, int channel,
                     float *values, int to_buffer) {
    const float scale = t->scales ? t->scale[channel] : 1, zero = t->scales ? t->zero[channel] : 0;
    const float low = t->storage == AS_CHAR ? -128 : 0;
    float *floats = (float *)(void *)raw;
    if (t->storage == AS_FLOAT && step == 1) {
        memcpy(to_buffer ? floats + at : values, to_buffer ? values : floats + at, 4 * (size_t)count);
    } else if (t->storage == AS_FLOAT) {
        for (long n = 0; n < count; n++, at += step)
            if (to_buffer) floats[at] = values[n];
            else values[n] = floats[at];
    } else if (t->storage == AS_INT) {
        for (long n = 0; n < count; n++, at += step)
            if (to_buffer) ((int32_t *)(void *)raw)[at] = (int32_t)values[n];
            else values[n] = (float)((int32_t *)(void *)raw)[at];
    } else if (to_buffer) {
        for (long n = 0; n < count; n++, at += step) {
            const float quantised = rintf(values[n] / scale) + zero;
            ((unsigned char *)raw)[at] =
                (unsigned char)(int)(quantised > low + 255 ? low + 255 : quantised > low ? quantised : low);
        }
    } else {
        for (long n = 0; n < count; n++, at += step)
            values[n] = scale * ((low ? ((signed char *)raw)[at] : ((unsigned char *)raw)[at]) - zero);
    }
}

static int is_plain(const Tensor *t) {
    long count = 1;
    for (int axis = t->rank - 1; axis >= 0; count *= t->shape[axis--])
        if (t->shape[axis] > 1 && t->strides[axis] != count) return 0;
    return t->storage == AS_FLOAT && !t->offset;
}

static void copy_tensor(const Tensor *t, char *raw, float *values, int to_buffer) {
    if (raw == (char *)values) return;
    /* The last axes are copied in one loop, as far as they have one stride and one scale. */
    int axes = t->rank;
    long count = 1, step = 1, runs = 1;
    for (; axes > (t->scales > 1 ? 2 : 0); axes--) {
        if (count == 1) step = t->strides[axes - 1];
        else if (t->shape[axes - 1] > 1 && t->strides[axes - 1] != step * count) break;
        count *= t->shape[axes - 1];
    }
    for (int axis = 0; axis < axes; axis++) runs *= t->shape[axis];
    for (long run = 0; run < runs; run++) {
        long at = t->offset, rest = run;
        for (int axis = axes - 1; axis >= 0; rest /= t->shape[axis--])
            at += rest % t->shape[axis] * t->strides[axis];
        copy_run(t, raw, at, step, count, t->scales > 1 ? (int)(run % t->scales) : 0,
                 values + run * count, to_buffer);
    }
}
