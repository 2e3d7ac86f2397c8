// The solver's kernels. Package cpu is the same arithmetic in Go, and package
// backend defines the terms.
//
// Three rules keep them free of races, on any grid:
//   - a thread writes only the entries of the lines that EACH_LINE gives it;
//   - no kernel writes a vector that it also multiplies by the matrix;
//   - a sum is left as one partial a thread, for lp_fold to finish. Without
//     atomics, results also repeat from run to run.
#include "kernel.h"

// Side is the rows with their vector y, or the columns with their vector x.
// It matches side in cuda.go.
typedef struct {
    int64_t lines;
    const int32_t *start, *index;
    const double *value, *lower, *upper, *unscale;
    double *iterate, *anchor, *candidate, *step, *ray;
} Side;

enum { STEP_RAY, CANDIDATE_RAY, DRIFT_RAY };

// FOLD_THREADS matches blockThreads in queue.go.
enum { FOLD_THREADS = 256 };

#define CANCELLATION_WEIGHT 1e-6

#define THREAD ((int64_t)blockIdx.x * blockDim.x + threadIdx.x)
#define THREADS ((int64_t)gridDim.x * blockDim.x)
#define EACH_LINE(k, side) for (int64_t k = THREAD; k < (side).lines; k += THREADS)
#define PARTIAL(quantity) partials[(quantity) * THREADS + THREAD]

DEVICE double square(double v) { return v * v; }

// Unlike fmin and fmax, this lets a NaN through for the host to see.
DEVICE double clamp(double v, double lower, double upper) {
    return v < lower ? lower : v > upper ? upper : v;
}

DEVICE double active_bound(double v, double lower, double upper) {
    return v > 0 && !isinf(lower) ? lower : v < 0 && !isinf(upper) ? upper : 0;
}

DEVICE double allowed_dual(double v, double lower, double upper) {
    return (v > 0 && isinf(lower)) || (v < 0 && isinf(upper)) ? 0 : v;
}

DEVICE double allowed_direction(double v, double lower, double upper) {
    return (v > 0 && !isinf(upper)) || (v < 0 && !isinf(lower)) ? 0 : v;
}

DEVICE double dot(const Side *s, int64_t line, const double *v) {
    double sum = 0;
    for (int32_t e = s->start[line], end = s->start[line + 1]; e < end; e++) {
        sum += s->value[e] * v[s->index[e]];
    }
    return sum;
}

DEVICE double dot_and_scale(const Side *s, int64_t line, const double *v, double *scale) {
    double sum = 0;
    *scale = 0;
    for (int32_t e = s->start[line], end = s->start[line + 1]; e < end; e++) {
        double term = s->value[e] * v[s->index[e]];
        sum += term;
        *scale += fabs(term);
    }
    return sum;
}

// advance moves one entry of the iterate, given its plain PDHG step, and
// returns the reflection.
DEVICE double advance(const Side *s, int64_t k, double next, double pull, int record) {
    double current = s->iterate[k], reflected = 2 * next - current;
    if (record) {
        s->candidate[k] = next;
        s->step[k] = next - current;
    }
    s->iterate[k] = reflected + pull * (s->anchor[k] - reflected);
    return reflected;
}

KERNEL(lp_primal_step, (Side, columns), (const double *, cost), (const double *, y), (double *, reflected),
       (double *, reduced), (double, tau), (double, pull), (int, record)) {
    EACH_LINE(j, columns) {
        double target = columns.iterate[j] - tau * (cost[j] - dot(&columns, j, y));
        double next = clamp(target, columns.lower[j], columns.upper[j]);
        if (record) reduced[j] = (next - target) / tau;
        reflected[j] = advance(&columns, j, next, pull, record);
    }
}

KERNEL(lp_dual_step, (Side, rows), (const double *, reflected), (double, sigma), (double, pull), (int, record)) {
    EACH_LINE(i, rows) {
        double target = dot(&rows, i, reflected) - rows.iterate[i] / sigma;
        advance(&rows, i, sigma * (clamp(target, rows.lower[i], rows.upper[i]) - target), pull, record);
    }
}

// The power iteration keeps q in the rows' ray, and A'q in the columns'.
KERNEL(lp_power_columns, (Side, rows), (Side, columns), (double, scale)) {
    EACH_LINE(j, columns) columns.ray[j] = scale * dot(&columns, j, rows.ray);
}

KERNEL(lp_power_rows, (Side, rows), (Side, columns), (double, scale), (double *, partials)) {
    double rayleigh = 0, squared_norm = 0;
    EACH_LINE(i, rows) {
        double next = dot(&rows, i, columns.ray);
        rayleigh += scale * rows.ray[i] * next;
        squared_norm += square(next);
        rows.ray[i] = next;
    }
    PARTIAL(0) = rayleigh;
    PARTIAL(1) = squared_norm;
}

KERNEL(lp_measure, (Side, rows), (Side, columns), (const double *, cost), (const double *, reduced),
       (double *, partials)) {
    double primal_residual = 0, dual_residual = 0, primal_objective = 0, dual_objective = 0;
    double step_x = 0, step_y = 0, drift_x = 0, drift_y = 0, coupling = 0;
    EACH_LINE(i, rows) {
        double y = rows.candidate[i], activity = dot(&rows, i, columns.candidate);
        primal_residual += square(rows.unscale[i] * (activity - clamp(activity, rows.lower[i], rows.upper[i])));
        dual_objective += y * active_bound(y, rows.lower[i], rows.upper[i]);
        step_y += square(rows.step[i]);
        drift_y += square(y - rows.anchor[i]);
        coupling += rows.step[i] * dot(&rows, i, columns.step);
    }
    EACH_LINE(j, columns) {
        double x = columns.candidate[j];
        dual_residual += square(columns.unscale[j] * (cost[j] - dot(&columns, j, rows.candidate) - reduced[j]));
        primal_objective += cost[j] * x;
        dual_objective += reduced[j] * active_bound(reduced[j], columns.lower[j], columns.upper[j]);
        step_x += square(columns.step[j]);
        drift_x += square(x - columns.anchor[j]);
    }
    PARTIAL(0) = primal_residual;
    PARTIAL(1) = dual_residual;
    PARTIAL(2) = primal_objective;
    PARTIAL(3) = dual_objective;
    PARTIAL(4) = step_x;
    PARTIAL(5) = step_y;
    PARTIAL(6) = drift_x;
    PARTIAL(7) = drift_y;
    PARTIAL(8) = coupling;
}

DEVICE double ray_entry(const Side *s, int64_t k, int ray) {
    return ray == STEP_RAY ? s->step[k] : ray == DRIFT_RAY ? s->candidate[k] - s->anchor[k] : s->candidate[k];
}

KERNEL(lp_pick_ray, (Side, rows), (Side, columns), (int, ray)) {
    EACH_LINE(i, rows) rows.ray[i] = allowed_dual(ray_entry(&rows, i, ray), rows.lower[i], rows.upper[i]);
    EACH_LINE(j, columns) {
        columns.ray[j] = allowed_direction(ray_entry(&columns, j, ray), columns.lower[j], columns.upper[j]);
    }
}

KERNEL(lp_score_ray, (Side, rows), (Side, columns), (const double *, cost), (double *, partials)) {
    double dual_gain = 0, dual_terms = 0, dual_violation = 0, dual_scale = 0;
    double primal_gain = 0, primal_terms = 0, primal_violation = 0, primal_scale = 0;
    EACH_LINE(i, rows) {
        double lower = rows.lower[i], upper = rows.upper[i], scale;
        double activity = dot_and_scale(&rows, i, columns.ray, &scale);
        double gain = rows.ray[i] * active_bound(rows.ray[i], lower, upper);
        dual_gain += gain;
        dual_terms += fabs(gain);
        primal_violation = fmax(primal_violation, fabs(activity - allowed_direction(activity, lower, upper)));
        primal_scale = fmax(primal_scale, scale);
    }
    EACH_LINE(j, columns) {
        double lower = columns.lower[j], upper = columns.upper[j], scale;
        double g = -dot_and_scale(&columns, j, rows.ray, &scale);
        double bound = active_bound(g, lower, upper), saving = -cost[j] * columns.ray[j];
        dual_gain += g * bound;
        dual_terms += (fabs(g) + CANCELLATION_WEIGHT * scale) * fabs(bound);
        dual_violation = fmax(dual_violation, fabs(g - allowed_dual(g, lower, upper)));
        dual_scale = fmax(dual_scale, scale);
        primal_gain += saving;
        primal_terms += fabs(saving);
    }
    PARTIAL(0) = dual_gain;
    PARTIAL(1) = dual_terms;
    PARTIAL(2) = primal_gain;
    PARTIAL(3) = primal_terms;
    PARTIAL(4) = dual_violation;
    PARTIAL(5) = dual_scale;
    PARTIAL(6) = primal_violation;
    PARTIAL(7) = primal_scale;
}

DEVICE double combine(double a, double b, int is_sum) { return is_sum ? a + b : fmax(a, b); }

// lp_fold reduces one quantity a block, from count partials each: the first
// sums of them by adding, and the rest, which are never negative, to their
// maximum. A block's threads are a power of two, at most FOLD_THREADS.
KERNEL(lp_fold, (const double *, partials), (int, count), (int, sums), (double *, totals)) {
    __shared__ double part[FOLD_THREADS];
    int is_sum = (int)blockIdx.x < sums;
    double total = 0;
    for (int64_t k = threadIdx.x; k < count; k += blockDim.x) {
        total = combine(total, partials[(int64_t)blockIdx.x * count + k], is_sum);
    }
    part[threadIdx.x] = total;
    for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) part[threadIdx.x] = combine(part[threadIdx.x], part[threadIdx.x + half], is_sum);
    }
    if (threadIdx.x == 0) totals[blockIdx.x] = part[0];
}
