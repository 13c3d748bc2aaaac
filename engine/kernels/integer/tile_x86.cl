// The products of a tile of conv_bytes.cl or conv_bf16.cl, in x86 assembly, because the sums fill the
// registers so tightly that a compiler spills them. Register a has the sums of pixel a / VECTORS and
// vector a % VECTORS. A tile has at most 8 pixels.
// With DOTS_bf16, a word is two bfloat16 numbers and the sums are floats.
// PoCL 5 aborts on assembly within a kernel, so the tiles are functions that are never inlined.

#define PANEL (VECTORS * REGISTER)
#ifndef DOTS_bf16
#define DOTS_bf16 0
#endif
#define WORD_BYTES (WORDS_OF_BYTES || DOTS_bf16 ? 4 : 2)

#if ON_X86
#if REGISTER == 16
#define R "%%zmm"
#define EACH_SUM ".irp a,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23;"
#define EACH_HELD ".irp h,24,25,26,27; .set n,\\h-24;"
#define SPREAD R "28"
#define PRODUCTS R "29"
#define VEX ""
#define UPPER_REGISTERS , "xmm16", "xmm17", "xmm18", "xmm19", "xmm20", "xmm21", "xmm22", "xmm23", \
                        "xmm24", "xmm25", "xmm26", "xmm27", "xmm28", "xmm29"
#else
#define R "%%ymm"
#define EACH_SUM ".irp a,0,1,2,3,4,5,6,7,8,9,10,11;"
#define EACH_HELD ".irp h,12,13; .set n,\\h-12;"
#define SPREAD R "14"
#define PRODUCTS R "15"
#define VEX "%{vex%} "
#define UPPER_REGISTERS
#endif

#if DOTS_bf16
#define HOLD "vmovaps n*%c[size](%[w])," R "\\h;"
#define ADD "vdpbf16ps " R "\\h," SPREAD "," R "\\a;"
#elif WORDS_OF_BYTES
#define HOLD "vmovaps n*%c[size](%[w])," R "\\h;"
#define ADD VEX "vpdpbusd " R "\\h," SPREAD "," R "\\a;"
#else
#define HOLD "vpmovsxbw n*%c[size]/2(%[w])," R "\\h;" \
             ".if %c[offset]; vpaddw n*%c[size](%[added])," R "\\h," R "\\h; .endif;"
#if DOTS_vnni
#define ADD VEX "vpdpwssd " R "\\h," SPREAD "," R "\\a;"
#else
#define ADD "vpmaddwd " R "\\h," SPREAD "," PRODUCTS "; vpaddd " PRODUCTS "," R "\\a," R "\\a;"
#endif
#endif

#define USED(text) EACH_SUM ".if \\a < %c[count] && \\a %% %c[vectors] < %c[some];" text ".endif\n.endr\n"
#define ROW(p, address) ".if \\a == " #p "*%c[vectors]; vpbroadcastd " address "," SPREAD "; .endif;"

#define X86_TILE(used)                                                                         \
  __asm__ volatile(                                                                            \
      USED("vmovaps (\\a %% %c[vectors])*%c[size](%[start])," R "\\a;")                        \
      ".p2align 5\n1:\n"                                                                       \
      "prefetcht1 (%[next]); add %[ahead],%[next];"                                             \
      EACH_HELD ".if n < %c[some];" HOLD ".endif\n.endr\n"                                     \
      USED(ROW(0, "(%[row])") ROW(1, "(%[row],%[one])") ROW(2, "(%[row],%[one],2)")            \
           ROW(3, "(%[row],%[three])") ROW(4, "(%[row],%[one],4)") ROW(5, "(%[row],%[five])")  \
           ROW(6, "(%[row],%[three],2)") ROW(7, "(%[row],%[seven])")                           \
           EACH_HELD ".if n == \\a %% %c[vectors];" ADD ".endif\n.endr\n")                     \
      "add %[word],%[w]; add $4,%[row]; cmp %[last],%[row]; jne 1b\n"                          \
      USED("vmovaps " R "\\a,\\a*%c[size](%[out]);")                                           \
      : [w] "+&r"(w), [row] "+&r"(row), [next] "+&r"(next)                                     \
      : [start] "r"(start), [added] "r"(added), [out] "r"(sums), [ahead] "rm"(next_step), \
        [last] "rm"(row + 4 * depth), [one] "r"(row_bytes), [three] "r"(3 * row_bytes),                \
        [five] "r"(5 * row_bytes), [seven] "r"(PIXELS > 7 ? 7 * row_bytes : row_bytes),                    \
        [size] "i"(4 * REGISTER), [word] "i"(PANEL * WORD_BYTES), [count] "i"(PIXELS * VECTORS),  \
        [vectors] "i"(VECTORS), [some] "i"(used), [offset] "i"(OFFSETS)                        \
      : "memory", "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", \
        "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15" UPPER_REGISTERS)

// A tile multiplies `depth` words of each row. For each word it prefetches `next`, and then advances
// that address by `next_step`.
#define TILE_PARAMETERS                                                                     \
  Register* sums, global const int* start, size_t row, size_t row_bytes, size_t depth,          \
      global const char* w, const Register* added, size_t next, size_t next_step
NOINLINE void full_tile(TILE_PARAMETERS) { X86_TILE(VECTORS); }
NOINLINE void half_tile(TILE_PARAMETERS) { X86_TILE(VECTORS / 2); }
#endif

// The check is built with CHECKING, so that a processor without the instructions only fails it.
#if ON_X86 && defined(CHECKING)
NOINLINE uint4 features(uint page) {
  uint a = 7, c = page, d;
  ulong b;  // The compiler may keep its frame in rbx.
  __asm__("mov %%rbx, %1; cpuid; xchg %%rbx, %1" : "+a"(a), "=&S"(b), "+c"(c), "=d"(d));
  return (uint4)(a, (uint)b, c, d);
}
#if DOTS_bf16
#define has_instructions() (features(1).x >> 5 & 1)
#elif DOTS_vnni
#define has_instructions() ((REGISTER == 16 ? features(0).z >> 11 : features(1).x >> 4) & 1)
#else
#define has_instructions() (features(0).y >> (REGISTER == 16 ? 30 : 5) & 1)
#endif
#else
#define has_instructions() true
#endif
