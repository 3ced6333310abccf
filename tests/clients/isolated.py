"""Running third-party clients where they can reach nothing but a Ferrule on loopback."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

_INSIDE = "FERRULE_CLIENT_ISOLATED"


def npm_install(folder, *packages):
    """Install once, while the network is still there. Returns the `node_modules` folder."""
    modules = Path(folder) / "node_modules"
    if not all((modules / package).exists() for package in packages):
        command = ["npm", "install", "--ignore-scripts", "--prefix", folder, *packages]
        subprocess.run(command, check=True)
    return modules


def isolate():
    """Start this command again in a network namespace of its own, and return only there."""
    if _INSIDE not in os.environ:
        as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
        command = ["unshare", "--net", *as_root, sys.executable, *sys.orig_argv[1:]]
        os.execvpe("unshare", command, os.environ | {_INSIDE: "1"})
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    if subprocess.run(["ip", "route"], capture_output=True, check=True).stdout:
        sys.exit("The network namespace has a route out")


def run_client(command, folder, timeout=300, **environment):
    """Run in `folder` with a temporary home, and no environment but a path and what is given."""
    node = shutil.which("node")
    path = os.pathsep.join([str(Path(node).parent), os.defpath]) if node else os.defpath
    with tempfile.TemporaryDirectory() as home:
        return subprocess.run(
            list(map(str, command)),
            cwd=folder,
            env={"PATH": path, "HOME": home, "DO_NOT_TRACK": "1"} | environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
