# The least that the driver needs of Nomad. docs/access.md says what each line
# buys and risks.
#
#   nomad acl policy apply nomad-cuda example-hcl/acl/nomad.hcl
#   nomad acl token create -name nomad-cuda -policy nomad-cuda

# Learn which node this is before its first task.
agent {
  policy = "read"
}

# Fence the node, and watch for the servers to see its health.
node {
  policy = "write"
}

# Name only the namespaces that run GPU jobs, if you can.
namespace "*" {
  capabilities = ["read-job", "alloc-lifecycle", "submit-job"]
}
