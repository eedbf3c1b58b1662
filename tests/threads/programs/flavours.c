/* Loops that make a compiler use many kinds of instruction. It needs no header, so that it builds
 * for any processor. */
typedef unsigned long word;
double far_away(double);

#define KERNELS(type, name)                                                          \
    type name##_sum(const type *a, const int *index, long count) {                   \
        type sum = 0;                                                                \
        for (long i = 0; i < count; i++) sum += a[index[i]] * (a[i] > 3 ? a[i] : 7); \
        return sum;                                                                  \
    }                                                                                \
    void name##_mix(type *restrict a, const type *b, const char *c, long count) {    \
        for (long i = 0; i < count; i++)                                             \
            if (c[i]) a[i] = b[2 * i] / (b[2 * i + 1] + 1000) + c[i];                \
    }

KERNELS(double, wide)
KERNELS(float, narrow)
KERNELS(short, brief)
KERNELS(word, whole)

__attribute__((noinline)) static double near_by(double x) { return x > 1 ? far_away(x) + 1 : x; }

double wander(word *counter, int kind, double (*next)(double)) {
    __atomic_fetch_add(counter, 0x123456789abcdef, __ATOMIC_SEQ_CST);
    switch (kind) {
        case 0:
            return near_by(next(2));
        case 1:
            return near_by(__builtin_popcountl(*counter)) * 3;
        case 2:
            return (double)((long double)*counter / 3);
        case 3:
            return *counter & 64 ? 1 : far_away(5);
        default:
            return next(kind);
    }
}
