# Keeps a solver service running, here cuOpt's server, and lists it in Consul:
#
#   nomad job run -var prefix=/opt/cuopt example-hcl/cuopt-server.nomad.hcl
#
# After a sticky CUDA error such a server can go on answering its health check
# while every solve fails. The driver sees the error in its output, stops it, and
# has it started on another GPU.

variable "prefix" {
  description = "The Python environment with cuOpt on the nodes. Outside /usr, list it in the driver's confinement.read_paths."
  default     = "/opt/cuopt"
}

job "cuopt-server" {
  type = "service"

  group "server" {
    # Nomad 1.9 and later ask for Consul 1.8, unless the job has its own word on it.
    constraint {
      attribute = "${attr.consul.version}"
      operator  = "semver"
      value     = ">= 1.7.0"
    }

    # The server asks for no credentials: keep this port on a private network.
    network {
      port "http" {}
    }

    service {
      name = "cuopt"
      port = "http"

      check {
        type     = "http"
        path     = "/cuopt/health"
        interval = "5s"
        timeout  = "2s"

        check_restart {
          limit = 6
          grace = "2m"
        }
      }
    }

    task "server" {
      driver = "cuda"

      # Time to let go of the GPU. A kill would take it out until it is probed.
      kill_timeout = "30s"

      config {
        command = "${var.prefix}/bin/python"
        args    = ["-m", "cuopt_server.cuopt_service", "--ip", "${NOMAD_IP_http}", "--port", "${NOMAD_PORT_http}"]
      }

      # The driver can only read what has been written out.
      env {
        PYTHONUNBUFFERED = "1"
      }

      resources {
        cpu    = 2000
        memory = 4096

        device "nvidia/gpu" {}
      }
    }
  }
}
