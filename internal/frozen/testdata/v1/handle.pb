“
2fa878edf-f6a2-3f5d-e2fe-4a26e0aa13a4/work/36fef0c4workÜ†¤args’¢-cÙ‹CLIENT=$LD_LIBRARY_PATH/../bin/cuda-client
$CLIENT launch 3; until [ -e local/end ]; do sleep 0.1; done; echo 'out of patience' >&2; exit 7§command§/bin/sh©max_movesÀ«scan_outputÀ¥solveÀ´temporary_exit_codesÀ"
NOMAD_MEMORY_LIMIT128" 
NOMAD_SHORT_ALLOC_IDfa878edf"
NOMAD_CPU_LIMIT100"2
PLUGIN_UNIX_SOCKET_DIR/tmp/labv1/node1/sockets"
NOMAD_REGIONglobal"B
NVIDIA_VISIBLE_DEVICES(GPU-8bbb9494-5201-daac-f5ab-c80aa4f35eb4"
NOMAD_DCdc1"
NOMAD_TASK_NAMEwork"+
LD_LIBRARY_PATH/tmp/labv1/node1/gpu/lib"
NOMAD_CPU_CORES "Z
NOMAD_ALLOC_DIRG/tmp/labv1/node1/nomad/alloc/fa878edf-f6a2-3f5d-e2fe-4a26e0aa13a4/alloc"1
PATH)/usr/sbin:/usr/bin:/sbin:/bin:/tmp/labbin"6
NOMAD_ALLOC_ID$fa878edf-f6a2-3f5d-e2fe-4a26e0aa13a4"^
NOMAD_TASK_DIRL/tmp/labv1/node1/nomad/alloc/fa878edf-f6a2-3f5d-e2fe-4a26e0aa13a4/work/local"%
NOMAD_ALLOC_NAMEsurvivor.group[0]"
NOMAD_GROUP_NAMEgroup"c
NOMAD_SECRETS_DIRN/tmp/labv1/node1/nomad/alloc/fa878edf-f6a2-3f5d-e2fe-4a26e0aa13a4/work/secrets"
NOMAD_JOB_NAMEsurvivor"
NOMAD_ALLOC_INDEX0""
NOMAD_PARENT_CGROUPnomad.slice"@
CUDA_VISIBLE_DEVICES(GPU-8bbb9494-5201-daac-f5ab-c80aa4f35eb4"
NOMAD_JOB_IDsurvivor"
NOMAD_NAMESPACEdefault*@
CUDA_VISIBLE_DEVICES(GPU-8bbb9494-5201-daac-f5ab-c80aa4f35eb4*B
NVIDIA_VISIBLE_DEVICES(GPU-8bbb9494-5201-daac-f5ab-c80aa4f35eb42@
	€
d3dAš™™™™™‰?J!/sys/fs/cgroup/cpuset/nomad/share €€€@BN#/tmp/labv1/node1/gpu/dev/nvidia-uvm
#/tmp/labv1/node1/gpu/dev/nvidia-uvmrwBZ)/tmp/labv1/node1/gpu/dev/nvidia-uvm-tools
)/tmp/labv1/node1/gpu/dev/nvidia-uvm-toolsrwBH /tmp/labv1/node1/gpu/dev/nvidia2
 /tmp/labv1/node1/gpu/dev/nvidia2rwBL"/tmp/labv1/node1/gpu/dev/nvidiactl
"/tmp/labv1/node1/gpu/dev/nvidiactlrwRA/tmp/labv1/node1/nomad/alloc/fa878edf-f6a2-3f5d-e2fe-4a26e0aa13a4Z^/tmp/labv1/node1/nomad/alloc/fa878edf-f6a2-3f5d-e2fe-4a26e0aa13a4/alloc/logs/.work.stdout.fifob^/tmp/labv1/node1/nomad/alloc/fa878edf-f6a2-3f5d-e2fe-4a26e0aa13a4/alloc/logs/.work.stderr.fifoz$fa878edf-f6a2-3f5d-e2fe-4a26e0aa13a4’survivoršdefault¢node1ª$e2d95ba1-aaf4-e05a-d701-3197a8d48c0ajgrouprsurvivor