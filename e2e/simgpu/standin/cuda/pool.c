// The process's address space, and the driver's two pools that take from it.
// Addresses are only counted: nothing is mapped, and no pool gives out memory.
#include "internal.h"

enum { DEFAULT_POOL, GRAPH_POOL, POOLS };

// Nothing can be reached through the addresses that these calls return.
static const CUdeviceptr UNMAPPED = 1 << 21;

// Under engine.
static uint64_t reserved;
static bool pool_taken[SIM_MAX_GPUS][POOLS];

static bool reserve(int gpu, uint64_t size) {
    uint64_t limit = SIM_READ(node.state->gpus[gpu].address_space_bytes);
    if (reserved > limit || size > limit - reserved) return false;
    reserved += size;
    return true;
}

// A pool takes twice the GPU's memory, once, for the life of the process.
static CUresult take_pool(int gpu, int pool) {
    if (!node.state->gpus[gpu].has_pools) return CUDA_ERROR_NOT_SUPPORTED;
    pthread_mutex_lock(&engine);
    bool taken = pool_taken[gpu][pool] = pool_taken[gpu][pool] || reserve(gpu, 2 * node.state->gpus[gpu].memory_bytes);
    pthread_mutex_unlock(&engine);
    return taken ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice handle) {
    struct device device;
    TRY(find_device(handle, &device));
    *pool = (CUmemoryPool)pool_taken[device.gpu];
    return take_pool(device.gpu, DEFAULT_POOL);
}

static CUresult enter_capture(CUcontext *c, CUstream stream) {
    TRY(enter_stream(c, stream));
    return stream->capture ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuMemAllocAsync(CUdeviceptr *pointer, size_t size, CUstream stream) {
    CUcontext c;
    TRY(enter_capture(&c, stream));
    *pointer = UNMAPPED;
    return size ? take_pool(c->record->gpu, GRAPH_POOL) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream) {
    CUcontext c;
    TRY(enter_capture(&c, stream));
    return pointer == UNMAPPED ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAddressReserve(CUdeviceptr *pointer, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags) {
    CUcontext c;
    TRY(enter(&c));
    if (!size || size % 4096 || alignment & (alignment - 1) || hint % 4096 || flags) return CUDA_ERROR_INVALID_VALUE;
    pthread_mutex_lock(&engine);
    bool fits = reserve(c->record->gpu, size);
    pthread_mutex_unlock(&engine);
    *pointer = UNMAPPED;
    return fits ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemAddressFree(CUdeviceptr pointer, size_t size) {
    pthread_mutex_lock(&engine);
    bool held = pointer == UNMAPPED && size <= reserved;
    if (held) reserved -= size;
    pthread_mutex_unlock(&engine);
    return held ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
