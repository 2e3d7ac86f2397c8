// Prints what the driver says of a context from a thread where it is not
// current, from one where it is, and once it is destroyed. Exits with a second
// context open.
#include <pthread.h>
#include <stdio.h>

#include "../../../internal/libcuda/abi.h"

static void *borrow(void *context) {
    printf("%d ", cuCtxSynchronize());
    cuCtxSetCurrent(context);
    printf("%d ", cuCtxSynchronize());
    return NULL;
}

int main(void) {
    CUcontext context;
    pthread_t thread;
    printf("%d ", cuCtxCreate_v2(&context, 0, 0));
    if (cuInit(0) || cuCtxCreate_v2(&context, 0, 0)) return 1;
    pthread_create(&thread, NULL, borrow, context);
    pthread_join(thread, NULL);
    cuCtxDestroy_v2(context);
    cuCtxSetCurrent(context);
    printf("%d", cuCtxSynchronize());
    return cuCtxCreate_v2(&context, 0, 0);
}
