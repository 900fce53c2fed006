"""Machines for a test: network namespaces on a bridge of their own, with no route to anywhere else."""

import secrets
import shutil
import subprocess
from contextlib import ExitStack

from tests.support import missing


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True, capture_output=True)


class Network(ExitStack):
    """This machine is `address` on it."""

    def __enter__(self):
        self._name, self._count = f"hs{secrets.token_hex(3)}", 1
        self._subnet = f"198.18.{secrets.randbelow(256)}"  # set aside for tests of networks
        self.address = f"{self._subnet}.1"
        if (
            not shutil.which("ip")
            or subprocess.run(["ip", "link", "add", self._name, "type", "bridge"]).returncode
        ):
            missing("Network namespaces need iproute2, and root")
        self.callback(ip, "link", "delete", self._name)
        ip("address", "add", f"{self.address}/24", "dev", self._name)
        # A bridge would otherwise take its lowest port's address, and change it as ports come and go.
        ip("link", "set", self._name, "address", "02:00:00:00:00:01", "up")
        return self

    def machine(self):
        """Its name, and its address."""
        self._count += 1
        name, address = f"{self._name}-{self._count}", f"{self._subnet}.{self._count}"
        ip("netns", "add", name)
        self.callback(ip, "netns", "delete", name)
        ip("link", "add", name, "up", "type", "veth", "peer", "name", "eth0", "netns", name)
        ip("-n", name, "address", "add", f"{address}/24", "dev", "eth0")
        for link in ("lo", "eth0"):
            ip("-n", name, "link", "set", link, "up")
        self.connect(name)
        return name, address

    def connect(self, machine):
        ip("link", "set", machine, "master", self._name)

    def cut_off(self, machine):
        """Its packets vanish, and neither side is told."""
        ip("link", "set", machine, "nomaster")
