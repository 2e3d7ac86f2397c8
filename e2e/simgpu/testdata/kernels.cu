// Kernels that exercise the host's emulation of kernel.h.
#include "kernel.h"

typedef struct {
    double *x;
    int n;
    double step;
} Ramp;

DEVICE unsigned global_thread(void) { return blockIdx.x * blockDim.x + threadIdx.x; }

KERNEL(test_ramp, (Ramp, ramp), (float, start)) {
    for (int i = global_thread(); i < ramp.n; i += gridDim.x * blockDim.x) ramp.x[i] = start + i * ramp.step;
}

// Threads at or past n leave before the barriers.
KERNEL(test_tree_sum, (int, n), (const double *__restrict__, x), (double *, total)) {
    __shared__ double part[1024];
    int first = blockIdx.x * blockDim.x, count = min(n - first, (int)blockDim.x), t = threadIdx.x;
    if (t >= count) return;
    part[t] = __ldg(&x[first + t]);
    for (int half = 512; half > 0; half /= 2) {
        __syncthreads();
        if (t < half && t + half < count) part[t] += part[t + half];
    }
    if (threadIdx.x == 0) atomicAdd(total, part[0]);
}

// Each thread writes what it gets from five shuffles of the threads' numbers.
KERNEL(test_shuffles, (int *, out)) {
    int me = global_thread(), *row = out + 5 * me;
    row[0] = __shfl_down_sync(~0u, me, 3);
    row[1] = (int)__shfl_down_sync(~0u, (double)me, 3, 8);
    row[2] = __shfl_sync(~0u, me, 2, 16);
    // The upper half of the warp must wait below for the lower half.
    int value = me;
    if (me % warpSize < 16) value = __shfl_xor_sync(0xFFFFu, value, 1);
    row[3] = __shfl_xor_sync(~0u, value, 16);
    __syncwarp();
    __syncwarp(~0u);
    row[4] = threadIdx.x;
}

KERNEL(test_deadlock, (int *, out)) {
    if (threadIdx.x == 0) __syncthreads();
    else *out = __shfl_sync(~0u, 1, 0);
}

KERNEL(test_store, (int *, target), (int, index)) {
    __syncthreads();
    target[index] = 1;
}
