# The least that an operator's commands need of Nomad.
#
#   nomad acl policy apply nomad-cuda-operator example-hcl/acl/operator-nomad.hcl
#   nomad acl token create -name operator -policy nomad-cuda-operator

# Name only the namespaces that run GPU jobs, if you can.
namespace "*" {
  capabilities = [
    "read-job",     # submit, failed, retry, history -job
    "list-jobs",    # history -job
    "dispatch-job", # submit
    "read-fs",      # submit: the solver's progress, result and solution
    "submit-job",   # retry; submit, to cancel and to fetch from an address
  ]
}
