"""The network between ranks, as NCCL, gloo, torch's store, UCX and libfabric report on it."""

from preflight.logs.fixes import ALL_REDUCE, CLUSTER, HOST, RDMA
from preflight.logs.signature import Maker, Role

_any, _cuda, _host = Maker(None), Maker("cuda"), Maker(HOST)

_VERBS = (
    "{ibv_reg_mr|ibv_reg_mr_iova2|ibv_reg_dmabuf_mr|ibv_create_cq|ibv_create_qp|ibv_alloc_pd"
    "|mlx5dv_create_qp}"
)
_NO_WAY = (
    "{Connection refused|Connection timed out|No route to host|Network is unreachable"
    "|Software caused connection abort}"
)
FIX_REACH = (
    "Check that every rank started and was still running, and that no firewall blocks the hosts. "
    "Also check that {} names an interface on which they reach each other."
)

SIGNATURES = (
    _any.fault(
        "network-setup",
        "Unable to find address for:",
        "no socket interface found",
        "NET/Socket : {no interface found|No usable listening interface}",
        "no device found {matching|after excluding} ~ verify NCCL_OOB_NET_IFNAME",
        "Invalid NCCL_COMM_ID",
        headline="The network interface that the job was configured to use does not exist.",
        fix="Set NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME to an interface that every host has.",
    ),
    _any.fault(
        "network-setup",
        "NCCL WARN Error: network ~ not found",
        "Failed to initialize any NET plugin",
        "NET/IB : Attempted to {connect|merge} incompatible devices",
        "NET/IB : Remote ~ device is incompatible with the local",
        headline="NCCL cannot use the network that it was configured to use.",
        fix="Check NCCL_NET and its plug-in. In NCCL_IB_HCA, choose ports of one kind.",
    ),
    _any.symptom(
        "network-setup",
        f"{_VERBS} failed",
        "UCX ERROR {ibv_reg_mr|failed to register} * {failed|error}",
        "ibv_modify_qp failed with ~ {Invalid argument|No such device|No data available}",
        "NCCL WARN NET/OFI {Couldn't|Could not|Unable to} {open|register|allocate|bind|enable}",
        "NCCL WARN NET/OFI {Couldn't|Could not|Unable to} {insert|create|get|find}",
        "UCX ERROR no active messages transport",
        headline="The RDMA network could not be set up.",
        fix="Check NCCL_IB_HCA and NCCL_IB_GID_INDEX, the network plug-in, and that "
        "nvidia-peermem or DMA-BUF works. NCCL_NET_GDR_LEVEL=LOC removes the need for "
        "nvidia-peermem and DMA-BUF.",
    ),
    _host.fault(
        "out-of-memory",
        f"{_VERBS} * Cannot allocate memory",
        "NET/OFI * Cannot allocate memory",
        "Please set max locked memory (ulimit -l",
        headline="The job could not lock host memory for RDMA. This is not about device memory.",
        fix="Run `ulimit -l unlimited` before the job. In Docker, use --ulimit memlock=-1.",
        owner="environment",
        command=RDMA,
    ),
    _any.symptom(
        "unreachable",
        f"{{socketStartConnect|socketPollConnect|socketFinalizeConnect|NCCL WARN}} * {_NO_WAY}",
        "{socketStartConnect|socketPollConnect}: {exceeded|poll() returned}",
        "Gloo connectFullMesh failed",
        f"UCX ERROR connect * {_NO_WAY}",
        f"gloo/transport/tcp * connect * {_NO_WAY}",
        "client socket has timed out after ~ while trying to connect",
        "client socket has failed to connect to any network address",
        "Timed out after # seconds waiting for clients",
        "Timed out initializing process group in store based barrier",
        "retrieving ncclUniqueId from ^ got error: {Socket Timeout|wait timeout}",
        "connect() timed out. Original timeout was",
        "{DistStoreError|RuntimeError}: {Socket Timeout|wait timeout after}",
        "Rendezvous{Connection|Timeout}Error",
        "ORTE {was unable to reliably start|does not know how to route|has lost communication}",
        headline="A rank could not connect to another rank.",
        fix=FIX_REACH.format("NCCL_SOCKET_IFNAME"),
    ),
    _any.symptom(
        "hang",
        "Timed out waiting #ms for {send|recv} operation to complete",
        headline="A rank timed out while it waited for another, in gloo.",
        fix="Read the other ranks' logs for an earlier error, and check that every rank makes the "
        "same collective calls.",
        command=CLUSTER,
        ending="collective-timeout",
    ),
    _cuda.fault(
        "link-fault",
        "NET/IB ~ Got async {|error} event: {port error|local catastrophic error}",
        "NET/IB * async fatal event",
        headline="An RDMA port or its card failed.",
        fix="Check that port, its cable and its switch port.",
        command=RDMA,
    ),
    _any.symptom(
        "link-fault",
        "Got completion {from peer|with error}",
        "NET/IB: Got CQE with error",
        "NET/OFI Request ~ completed with error",
        "IBV_WC_RETRY_EXC_ERR",
        "Transport retry count exceeded",
        "ibv_modify_qp failed with ~ {Connection timed out|Network is unreachable}",
        headline="A transfer over the RDMA network failed.",
        fix="Check that the process at the other end was still running. Then check the ports, "
        "cables and switches between the hosts.",
        command=CLUSTER,
    ),
    _cuda.symptom(
        "fabric-not-ready",
        "nvls.cc:# NCCL WARN Cuda failure",
        headline="NCCL could not set up NVLink SHARP (NVLS) on the NVSwitch fabric.",
        fix="If nvidia-fabricmanager was restarted, reset the GPUs or reboot the host. "
        "NCCL_NVLS_ENABLE=0 turns the feature off.",
        command=ALL_REDUCE,
    ),
    _cuda.symptom(
        "link-fault",
        "P2P is disabled between NVLINK connected GPUs",
        fix="Check the links with `nvidia-smi nvlink -s`, and that nvidia-fabricmanager is "
        "running.",
    ),
    _any.sign(Role.HARMLESS, "failed to shutdown the rendezvous * RendezvousConnectionError"),
    _any.sign(
        Role.FOLLOW_ON,
        "Connection closed by remote peer",
        "Failed to execute operation Connect from rank",
        "{recvValue|sendBytes} failed on SocketImpl",
    ),
)
