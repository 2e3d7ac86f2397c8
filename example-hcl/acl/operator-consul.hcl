# The least that an operator's commands need of Consul. To only look, leave out
# the rules that write.
#
#   consul acl policy create -name nomad-cuda-operator -rules @example-hcl/acl/operator-consul.hcl
#   consul acl token create -description operator -policy-name nomad-cuda-operator

key_prefix "nomad-cuda/" {
  policy = "read"
}

# Tell which nodes have gone silent.
service "nomad-cuda" {
  policy = "read"
}

node_prefix "" {
  policy = "read"
}

# drain, resume, probe and reset leave an order, and ring the node's bell.
key_prefix "nomad-cuda/orders/" {
  policy = "write"
}

key_prefix "nomad-cuda/bells/" {
  policy = "write"
}

key_prefix "nomad-cuda/limits/" {
  policy = "write"
}

# retry takes a job off the list of failed ones.
key_prefix "nomad-cuda/retried/" {
  policy = "write"
}
