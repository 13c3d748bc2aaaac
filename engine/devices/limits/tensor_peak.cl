// NVIDIA's tensor cores, through inline PTX: fp16 operands and fp32 sums.
// A round is 8 independent products of 16x16 by 16x8 for each warp of 32 work-items.

#define EIGHT(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7)
#define START(i) float a##i = i, b##i = i, c##i = i, d##i = i;
#define ADVANCE(i) \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 " \
                 "{%0, %1, %2, %3}, {%4, %4, %4, %4}, {%5, %5}, {%0, %1, %2, %3};" \
                 : "+f"(a##i), "+f"(b##i), "+f"(c##i), "+f"(d##i) : "r"(left), "r"(right));
#define GATHER(i) +a##i + b##i + c##i + d##i

kernel void tensor(global float *data, int rounds) {
    uint left = as_uint(data[0]), right = as_uint(data[1]);
    EIGHT(START)
    for (int turn = 0; turn < rounds; turn++) {
        EIGHT(ADVANCE)
    }
    data[2 + get_global_id(0)] = EIGHT(GATHER);
}
