#include "kernels.h"

// AVX2 has no fused multiply-add, so both versions round alike.
#if defined(__x86_64__) && defined(__GLIBC__)
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORISED
#endif
#define INLINE static inline __attribute__((always_inline))

typedef double quad __attribute__((vector_size(4 * sizeof(double)), aligned(sizeof(double)), may_alias));

// Four loads are faster than AVX2's gather on AMD's processors, and on Intel's
// since their microcode was patched.
#define TERMS(e) (*(const quad *)&value[e] * (quad){v[index[e]], v[index[(e) + 1]], v[index[(e) + 2]], v[index[(e) + 3]]})

// products writes the chunk's products from the start of out.
INLINE void products(chunk c, MATRIX, const double *v, double *restrict out) {
    for (int64_t g = 0; g < c.groups; g++) {
        quad low = {0}, high = {0};
        for (int64_t e = start[c.group + g], end = start[c.group + g + 1]; e < end; e += LANES) {
            low += TERMS(e);
            high += TERMS(e + 4);
        }
        if (c.is_long) {
            low += high;
            out[g] = (low[0] + low[1]) + (low[2] + low[3]);
        } else {
            *(quad *)&out[g * LANES] = low;
            *(quad *)&out[g * LANES + 4] = high;
        }
    }
}

// A NaN stays one, for the host to see.
INLINE double clamp(double v, double lower, double upper) {
    v = lower > v ? lower : v;
    return upper < v ? upper : v;
}

VECTORISED void multiply(chunk c, MATRIX, const double *v, double *product) {
    products(c, start, index, value, v, product + c.line);
}

VECTORISED void primal_step(chunk c, step_settings s, MATRIX, SIDE, const double *y, const double *restrict cost,
                            double *restrict reflected, double *restrict reduced) {
    double product[MAX_CHUNK_LINES];
    products(c, start, index, value, y, product);
    for (int64_t k = 0, j = c.line; k < c.lines; k++, j++) {
        double x = iterate[j], target = x - s.size * (cost[j] - product[k]), next = clamp(target, lower[j], upper[j]);
        if (s.record) candidate[j] = next, step[j] = next - x, reduced[j] = (next - target) / s.size;
        double beyond = reflected[j] = 2 * next - x;
        iterate[j] = beyond + s.pull * (anchor[j] - beyond);
    }
}

VECTORISED void dual_step(chunk c, step_settings s, MATRIX, SIDE, const double *reflected) {
    double product[MAX_CHUNK_LINES], inverse = 1 / s.size;
    products(c, start, index, value, reflected, product);
    for (int64_t k = 0, i = c.line; k < c.lines; k++, i++) {
        double y = iterate[i], target = product[k] - y * inverse;
        double next = s.size * (clamp(target, lower[i], upper[i]) - target), beyond = 2 * next - y;
        if (s.record) candidate[i] = next, step[i] = next - y;
        iterate[i] = beyond + s.pull * (anchor[i] - beyond);
    }
}
