// The inner loops, in C because Go's compiler does not use vector instructions.
#ifndef CPU_KERNELS_H
#define CPU_KERNELS_H

#include <stdbool.h>
#include <stdint.h>

enum { LANES = 8, MAX_CHUNK_LINES = 512 };

// A chunk is a run of the groups of a backend.Packed, all long or all short.
typedef struct {
    int32_t group, groups, line, lines;
    bool is_long;
} chunk;

typedef struct {
    // size is the step size, and pull the anchor's share.
    double size, pull;
    // record asks for the candidate, the step and the reduced costs.
    bool record;
} step_settings;

#define MATRIX const int32_t *start, const int32_t *index, const double *value
#define SIDE                                                                                                  \
    const double *restrict lower, const double *restrict upper, const double *restrict anchor,               \
        double *restrict iterate, double *restrict candidate, double *restrict step

// multiply writes the chunk's entries of the product with v, and up to LANES-1
// zeros after the matrix's last line.
void multiply(chunk c, MATRIX, const double *v, double *product);
void primal_step(chunk c, step_settings s, MATRIX, SIDE, const double *y, const double *restrict cost,
                 double *restrict reflected, double *restrict reduced);
void dual_step(chunk c, step_settings s, MATRIX, SIDE, const double *reflected);

#endif
