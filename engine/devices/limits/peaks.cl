// Kernels that each reach one limit of a device.
// UNIT: the vector of uint that a work-item moves at once.

// Twelve independent accumulators fill a CPU's pipelines and, with two operands, fit 16 registers.
// A round is 4 x 12 multiply-adds of T. Operands come from memory, so nothing can be folded.
#define TWELVE(DO, X) \
    DO(0, X) DO(1, X) DO(2, X) DO(3, X) DO(4, X) DO(5, X) \
    DO(6, X) DO(7, X) DO(8, X) DO(9, X) DO(10, X) DO(11, X)
#define START(i, T) T x##i = a + (float)(i + (int)get_global_id(0));
#define ADVANCE(i, F) x##i = F(x##i, a, b);
#define GATHER(i, T) +x##i
#define ARITHMETIC(F, T, WIDTH) \
    kernel void F##WIDTH(global T *data, int rounds) { \
        T a = data[0] + 0.5f, b = data[1] + 0.25f; \
        TWELVE(START, T) \
        for (int turn = 0; turn < rounds; turn++) { \
            TWELVE(ADVANCE, F) TWELVE(ADVANCE, F) TWELVE(ADVANCE, F) TWELVE(ADVANCE, F) \
        } \
        data[2 + get_global_id(0)] = TWELVE(GATHER, T); \
    }

// `fma` is the fast one where hardware has it, and emulated where it has not.
#define fused(x, a, b) fma(x, a, b)
#define loose(x, a, b) mad(x, a, b)
ARITHMETIC(fused, float, 1)
ARITHMETIC(fused, float4, 4)
ARITHMETIC(fused, float8, 8)
ARITHMETIC(fused, float16, 16)
ARITHMETIC(loose, float, 1)
ARITHMETIC(loose, float4, 4)
ARITHMETIC(loose, float8, 8)

// The data is `blocks` blocks of `length` units, a multiple of four for each work-item.
// A work-group sweeps one block `passes` times; groups beyond the last block start over.
kernel void sweep(global UNIT *data, uint blocks, uint length, uint passes) {
    global const UNIT *block = data + (size_t)(get_group_id(0) % blocks) * length;
    const size_t step = get_local_size(0);
    UNIT a = 0, b = 0, c = 0, d = 0;
    for (uint pass = 0; pass < passes; pass++)
        for (size_t i = get_local_id(0); i < length; i += 4 * step) {
            a += block[i];
            b += block[i + step];
            c += block[i + 2 * step];
            d += block[i + 3 * step];
        }
    // The data is all zero, which the compiler cannot know.
    a += b + c + d;
    if (any(a != 0)) data[0] = a;
}

// The same, copying the first half of the block to its second half.
kernel void copy(global UNIT *data, uint blocks, uint length, uint passes) {
    global UNIT *from = data + (size_t)(get_group_id(0) % blocks) * length;
    global UNIT *to = from + length / 2;
    const size_t step = get_local_size(0);
    for (uint pass = 0; pass < passes; pass++)
        for (size_t i = get_local_id(0); i < length / 2; i += 2 * step) {
            UNIT a = from[i], b = from[i + step];
            to[i] = a + a;
            to[i + step] = b + b;
        }
}

kernel void nothing(global UNIT *data) {}

// A work-item writes 64 units.
kernel void clear(global UNIT *data) {
    for (size_t i = 0; i < 64; i++) data[i * get_global_size(0) + get_global_id(0)] = 0;
}
