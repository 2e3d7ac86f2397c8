package simgpu

// BuildWithKernels is Build with more kernel sources, named from the module's root.
var BuildWithKernels = build
