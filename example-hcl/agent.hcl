# A Nomad client's configuration for both plugins. Its plugin_dir must hold links
# to nomad-cuda under these two names. docs/configuration.md lists every option.

plugin "nomad-driver-cuda" {
  config {
    self_check {
      scratch_paths = ["/tmp", "/dev/shm"]
    }

    # With ACLs on, using the policies in acl/:
    #
    # nomad {
    #   token_file = "/etc/nomad.d/nomad-cuda.nomad-token"
    # }
    # consul {
    #   token_file = "/etc/nomad.d/nomad-cuda.consul-token"
    # }
  }
}

plugin "nomad-device-cuda" {
  config {
    enabled = true
  }
}
