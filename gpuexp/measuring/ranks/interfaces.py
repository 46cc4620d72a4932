"""The network interface on which a rank's Gloo group listens.

Unless GLOO_SOCKET_IFNAME names one, torch takes the address that the host's name resolves to, and
else loopback. Debian and Ubuntu resolve it to 127.0.1.1, which no other host can reach. Gloo does
not read NCCL_SOCKET_IFNAME.
"""

import json
import os
import platform
import socket
from contextlib import suppress
from ipaddress import ip_address

import psutil

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.stores import Store
from gpuexp.hardware.host import system
from gpuexp.planning.ranks import RankPosition

GLOO_VARIABLE = "GLOO_SOCKET_IFNAME"
LOOPBACK = {GLOO_VARIABLE: "lo", "NCCL_SOCKET_IFNAME": "lo"}


def variables_under_torchrun(store: Store, position: RankPosition) -> dict[str, str]:
    """Waits for every rank to say where it is. MASTER_ADDR alone may be localhost on one host."""
    own = _address_towards(os.environ["MASTER_ADDR"])
    store.set(f"place/{position.rank}", json.dumps([_network_id(), own]))
    places = [json.loads(store.get(f"place/{rank}")) for rank in range(position.size)]
    elsewhere = [address for network, address in places if network != _network_id()]
    if not elsewhere:
        return {} if own else LOOPBACK
    if GLOO_VARIABLE in os.environ or _interface_with(_address_of_own_name()):
        return {}
    # The first host may reach the meeting through loopback, and then goes by the others.
    routes = [own, *map(_address_towards, filter(None, elsewhere[:1]))]
    if name := next(filter(None, map(_interface_with, routes)), None):
        return {GLOO_VARIABLE: name}
    raise UnsupportedError(
        f"{platform.node()} resolves to no address that the other hosts can reach. Name the "
        f"interface that leads to them, as in {GLOO_VARIABLE}=eth0."
    )


def _network_id() -> str:
    """Two containers on one host have a loopback each."""
    namespace = os.stat("/proc/self/ns/net").st_ino
    return f"{system.boot_id() or platform.node()}/{namespace}"


def _address_towards(host: str) -> str | None:
    """This host's own address on the way there, unless that is loopback. Nothing is sent."""
    with suppress(OSError):
        family, kind, _, _, address = socket.getaddrinfo(host, 1, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as probe:
            probe.connect(address)
            own: str = probe.getsockname()[0]
        return None if ip_address(own).is_loopback else own
    return None


def _address_of_own_name() -> str | None:
    with suppress(OSError):
        return str(socket.getaddrinfo(socket.gethostname(), None)[0][4][0])
    return None


def _interface_with(address: str | None) -> str | None:
    if address is None or ip_address(address).is_loopback:
        return None
    interfaces = psutil.net_if_addrs().items()
    return next((name for name, own in interfaces if address in (a.address for a in own)), None)
