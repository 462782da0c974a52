"""The two MachineConfigs that teach a node's CRI-O and Kata shim the runtime `kata-remote`.

They are never updated: any change of one reboots every Kata node.
"""

from base64 import b64encode

from setpoint import ObjectMeta
from setpoint.operators.kata.api import ROLE_LABEL, MachineConfig, MachineConfigSpec
from setpoint.operators.kata.objects import IGNITION
from setpoint.operators.kata.peer_pods.names import PEER_POD_CONFIG

_SHIM_PATH = "/opt/kata/configuration-remote.toml"
_CRIO = f"""\
[crio.runtime.runtimes.kata-remote]
runtime_type = "vm"
runtime_path = "/usr/bin/containerd-shim-kata-v2"
runtime_root = "/run/vc"
runtime_config_path = "{_SHIM_PATH}"
privileged_without_host_devices = true
runtime_pull_image = true
allowed_annotations = ["io.kubernetes.cri-o.Devices"]
"""
_SHIM = """\
[hypervisor.remote]
remote_hypervisor_socket = "/run/peerpod/hypervisor.sock"
remote_hypervisor_timeout = 900
enable_annotations = ["default_vcpus", "default_memory", "machine_type"]
default_vcpus = 1
default_memory = 2048
default_bridges = 1
shared_fs = "none"
kernel_params = "agent.log=debug"
guest_hook_path = "/usr/share/oci/hooks"
disable_guest_selinux = true
enable_debug = true

[agent.kata]
enable_debug = true
debug_console_enabled = true

[runtime]
internetworking_model = "none"
create_container_timeout = 900
sandbox_cgroup_only = false
disable_new_netns = true
disable_guest_seccomp = true
static_sandbox_resource_mgmt = true
enable_debug = true
"""
_FILES = {
    "50-kata-remote": ("/etc/crio/crio.conf.d/50-kata-remote", _CRIO),
    "40-worker-kata-remote-config": (_SHIM_PATH, _SHIM),
}
NAMES = tuple(_FILES)


def machine_config(name: str, role: str) -> MachineConfig:
    path, text = _FILES[name]
    source = f"data:text/plain;charset=utf-8;base64,{b64encode(text.encode()).decode()}"
    file = {"path": path, "mode": 0o644, "contents": {"source": source}}
    return MachineConfig(
        metadata=ObjectMeta(name=name, labels={"app": PEER_POD_CONFIG, ROLE_LABEL: role}),
        spec=MachineConfigSpec(config={**IGNITION, "storage": {"files": [file]}}),
    )
