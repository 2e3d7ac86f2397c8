# Runs somebody else's solver, here NVIDIA's cuopt_cli. From the repository's root:
#
#   nomad job run -var prefix=/opt/cuopt example-hcl/cuopt-cli.nomad.hcl
#
# The driver reads both output streams, so it sees a CUDA error even if the
# program exits 0 after one. A moved run starts from the beginning.

variable "prefix" {
  description = "Where cuOpt is installed on the nodes. Outside /usr, list it in the driver's confinement.read_paths."
  default     = "/opt/cuopt"
}

job "cuopt-cli" {
  type = "batch"

  group "solve" {
    restart {
      attempts = 0
      mode     = "fail"
    }

    task "cuopt" {
      driver = "cuda"

      # cuopt_cli handles no signal. Stopping it mid-solve kills it with its
      # context open, and its GPU is probed before it gets other work.
      config {
        command = "${var.prefix}/bin/cuopt_cli"
        args = [
          "--time-limit", "600",
          "--solution-file", "${NOMAD_ALLOC_DIR}/data/solution.txt",
          "local/model.mps",
        ]
      }

      template {
        data        = file("example-hcl/models/transport.mps")
        destination = "local/model.mps"
      }

      resources {
        cpu    = 2000
        memory = 4096

        device "nvidia/gpu" {}
      }
    }
  }
}
