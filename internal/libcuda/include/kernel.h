// One kernel source for two compilers: nvcc makes PTX of it, and gcc compiles
// it as C for the simulated GPU. Write in the common subset of C and CUDA C++
// (typedef your structs; no templates, references or overloads).
//
//     #include "kernel.h"
//
//     DEVICE double square(double v) { return v * v; }
//
//     KERNEL(sum_squares, (int, n), (const double *, x), (double *, sums)) {
//         __shared__ double part[256];
//         int i = blockIdx.x * blockDim.x + threadIdx.x;
//         part[threadIdx.x] = i < n ? square(x[i]) : 0;
//         for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
//             __syncthreads();
//             if (threadIdx.x < half) part[threadIdx.x] += part[threadIdx.x + half];
//         }
//         if (threadIdx.x == 0) sums[blockIdx.x] = part[0];
//     }
//
// KERNEL takes a name, unique across the project, and 1 to 24 (type, name)
// pairs. That is all the simulator needs to find and call it. DEVICE marks a
// helper function.
//
// Both compilers offer:
//   - threadIdx, blockIdx, blockDim and gridDim, with .x only, and warpSize;
//   - __shared__ variables of fixed size, __syncthreads and __syncwarp;
//   - __shfl_sync, __shfl_down_sync and __shfl_xor_sync, with an optional width;
//   - atomicAdd, atomicMax, min, max, __ldg, __nanosleep, __restrict__, math.h.
//
// A parameter may be a struct that holds device pointers. Device memory must
// not hold any: the simulator translates pointers only as they are passed.
//
// On the simulator, threads run as a plain loop until one waits. Each thread
// pays a stack switch for each barrier or shuffle, so keep those out of the
// kernels that run most often where a small model does not need them.
#ifndef KERNEL_H
#define KERNEL_H

#include <math.h>
#include <stdint.h>

#include "kernel_params.h"

#ifdef __CUDACC__

#define DEVICE static __device__ __forceinline__
#define KERNEL(name, ...) \
    extern "C" __global__ void name(KERNEL_EACH(KERNEL_DECLARE, KERNEL_COMMA, __VA_ARGS__))

#else

#include "kernel_host.h"

#endif
#endif
