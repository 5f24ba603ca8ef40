# shellcheck shell=bash
# Installs what the cluster tests run on. Sourced by ./dev.

cluster_tools=$PWD/build/cluster-tools
cluster_packages=(kubernetes-server=1.34 kubernetes-client=1.34 etcd seaweedfs)

need_cluster_tools() {
  ((EUID == 0)) || fail "the cluster tests make network namespaces, and so need root"
  need_packages bubblewrap iproute2 openssl
  need_conda_packages "$cluster_tools" "${cluster_packages[@]}"
}
