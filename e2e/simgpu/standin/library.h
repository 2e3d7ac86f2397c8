// What the two stand-in libraries share.
#ifndef SIM_LIBRARY_H
#define SIM_LIBRARY_H

#include <dlfcn.h>

#include "../state.h"

// TRY returns a call's failure. In both APIs, success is 0.
#define TRY(call)                      \
    do {                               \
        __auto_type failure_ = (call); \
        if (failure_) return failure_; \
    } while (0)

// The node that this copy of the library was installed for.
extern __attribute__((visibility("hidden"))) struct sim_node node;

static inline bool attach_node(void) {
    Dl_info self;
    return node.state || (dladdr(&node, &self) && sim_open_beside(&node, self.dli_fname));
}

#endif
