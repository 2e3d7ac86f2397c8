# The least that the driver needs of Consul.
#
#   consul acl policy create -name nomad-cuda -rules @example-hcl/acl/consul.hcl
#   consul acl token create -description nomad-cuda -policy-name nomad-cuda

key_prefix "nomad-cuda/" {
  policy = "write"
}

# Only operators set limits, and give orders.
key_prefix "nomad-cuda/limits/" {
  policy = "read"
}

key_prefix "nomad-cuda/orders/" {
  policy = "read"
}

# The node's own health checks.
service "nomad-cuda" {
  policy = "write"
}

# Count the fleet, for its cap on closed nodes.
node_prefix "" {
  policy = "read"
}
