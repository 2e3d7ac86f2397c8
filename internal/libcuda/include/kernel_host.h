// The host's half of kernel.h. The simulated GPU defines what is declared here.
#ifndef KERNEL_HOST_H
#define KERNEL_HOST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

enum { warpSize = 32, HOST_MAX_PARAMS = 24 };

extern struct host_index { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;

struct host_kernel {
    const char *name;
    // run runs those threads of the current block that have not yet started.
    void (*run)(void **params);
    struct host_param {
        size_t size; // 0 after the last
        bool pointer;
    } params[HOST_MAX_PARAMS + 1];
    struct host_kernel *next;
};

extern unsigned host_next_thread;

void host_register(struct host_kernel *kernel);
// host_exchange waits for the lanes in mask, and returns the bits that source offered.
uint64_t host_exchange(unsigned mask, uint64_t bits, unsigned source);
void __syncthreads(void);
void __nanosleep(unsigned nanoseconds);

#pragma GCC visibility pop

#define HOST_NAME(type, name) name
#define HOST_LOAD(type, name) type name = *(type *)*host_params++;
#define HOST_DESCRIBE(type, name) \
    {sizeof(type), __builtin_classify_type(*(type *)0) == __builtin_classify_type((void *)0)}

#define KERNEL(name, ...)                                                                        \
    static inline void name##_thread(KERNEL_EACH(KERNEL_DECLARE, KERNEL_COMMA, __VA_ARGS__));    \
    static void name##_run(void **host_params) {                                                 \
        KERNEL_EACH(HOST_LOAD, KERNEL_NOTHING, __VA_ARGS__)                                      \
        while (host_next_thread < blockDim.x) {                                                  \
            threadIdx.x = host_next_thread++;                                                    \
            name##_thread(KERNEL_EACH(HOST_NAME, KERNEL_COMMA, __VA_ARGS__));                    \
        }                                                                                        \
    }                                                                                            \
    __attribute__((constructor)) static void name##_register(void) {                             \
        static struct host_kernel kernel = {                                                     \
            #name, name##_run, {KERNEL_EACH(HOST_DESCRIBE, KERNEL_COMMA, __VA_ARGS__)}, NULL};   \
        host_register(&kernel);                                                                  \
    }                                                                                            \
    static inline void name##_thread(KERNEL_EACH(KERNEL_DECLARE, KERNEL_COMMA, __VA_ARGS__))

#define DEVICE static inline

// One block runs at a time, and one thread of it, so a static is shared memory
// and every update is atomic.
#define __shared__ static
#define __ldg(p) (*(p))
#define atomicAdd(p, v) ({ __auto_type at_ = (p); __auto_type old_ = *at_; *at_ = old_ + (v); old_; })
#define atomicMax(p, v) ({ __auto_type at_ = (p); __auto_type old_ = *at_; *at_ = max(old_, v); old_; })
#define min(a, b) ({ __auto_type min_a_ = (a); __auto_type min_b_ = (b); min_b_ < min_a_ ? min_b_ : min_a_; })
#define max(a, b) ({ __auto_type max_a_ = (a); __auto_type max_b_ = (b); max_b_ > max_a_ ? max_b_ : max_a_; })

static inline unsigned host_lane(void) { return threadIdx.x % warpSize; }

static inline unsigned host_lane_at(unsigned lane, unsigned width) {
    return host_lane() / width * width + lane % width;
}

static inline unsigned host_lane_down(unsigned delta, unsigned width) {
    return host_lane() % width + delta < width ? host_lane() + delta : host_lane();
}

static inline unsigned host_lane_xor(unsigned bits, unsigned width) {
    unsigned lane = host_lane() ^ bits;
    return lane / width > host_lane() / width ? host_lane() : lane;
}

#define HOST_SHUFFLE(source, mask, v, operand, width, ...)                    \
    ({                                                                        \
        union { uint64_t bits; __typeof__(+(v)) value; } cell_ = {0};         \
        cell_.value = (v);                                                    \
        cell_.bits = host_exchange(mask, cell_.bits, source(operand, width)); \
        cell_.value;                                                          \
    })
#define __shfl_sync(...) HOST_SHUFFLE(host_lane_at, __VA_ARGS__, warpSize)
#define __shfl_down_sync(...) HOST_SHUFFLE(host_lane_down, __VA_ARGS__, warpSize)
#define __shfl_xor_sync(...) HOST_SHUFFLE(host_lane_xor, __VA_ARGS__, warpSize)
#define __syncwarp(...) ((void)host_exchange((unsigned[]){~0u, __VA_ARGS__}[0 __VA_OPT__(+1)], 0, host_lane()))

#endif
