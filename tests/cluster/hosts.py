"""Temporary Linux hosts on one machine, joined by a bridge that has no route out. Needs root.

Each host has its own network, processes, name, /tmp and home, so `ray stop`, which kills by name,
sees one host only. Every host mounts one directory at SHARED, to simulate NFS. The machine's other
files are visible too: this is a test rig, not a sandbox.
"""

import ctypes
import os
import re
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

PROJECT = Path(__file__).parents[2]
SUBNET = "10.77.0"
HOSTS = {"store": 2, "operator": 10, "head": 11, "w1": 12, "w2": 13}
HOME = "/run/home"
SHARED = "/run/shared"
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
CLONE_NEWNET, CLONE_NEWNS = 0x40000000, 0x20000


def run_shell(command):
    subprocess.run(["bash", "-ec", command], check=True, env={"PATH": SYSTEM_PATH})


def wait_until(condition, description, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout_seconds} s for {description}")
        time.sleep(0.2)
    return result


@contextmanager
def create_test_network(shared):
    """Move this thread, and all that it starts, to a network that contains only the bridge.

    There, `shared` is a small tmpfs, which a test can fill.
    """
    libc, directory = ctypes.CDLL(None, use_errno=True), os.getcwd()
    with open("/proc/thread-self/ns/net") as network, open("/proc/thread-self/ns/mnt") as mounts:
        if libc.unshare(CLONE_NEWNET | CLONE_NEWNS):
            raise OSError(ctypes.get_errno(), "The cluster tests need root")
        try:
            run_shell(f"""ip link set lo up
                      ip link add name hub address 02:00:00:00:00:01 type bridge
                      ip address add {SUBNET}.1/24 dev hub; ip link set hub up
                      mount --make-rprivate /
                      mount -t tmpfs -o size=32m tmpfs {shlex.quote(str(shared))}""")
            yield
        finally:
            libc.setns(network.fileno(), CLONE_NEWNET)
            libc.setns(mounts.fileno(), CLONE_NEWNS)
            os.chdir(directory)


class Job:
    """A command running on a host."""

    def __init__(self, arguments, log):
        self._out, self._err = log.with_suffix(".out"), log.with_suffix(".err")
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(
                arguments, stdin=subprocess.DEVNULL, stdout=out, stderr=err, start_new_session=True
            )

    @property
    def stdout(self):
        return self._out.read_text(errors="replace")

    @property
    def output(self):
        return self.stdout + self._err.read_text(errors="replace")

    def wait(self, succeeds=True, timeout_seconds=200):
        try:
            code = self.process.wait(timeout_seconds)
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"Still running after {timeout_seconds} s:\n{self.output}") from None
        assert (code == 0) == succeeds, f"Exit code {code}:\n{self.output}"
        return self


class Host:
    def __init__(self, name, directory, shared, environment):
        self.name, self.address = name, f"{SUBNET}.{HOSTS[name]}"
        self._directory, self._shared = directory / name, shared
        self.home, self.tmp = self._directory / "home", self._directory / "tmp"
        self.jobs = []
        self.home.mkdir(parents=True)
        self.tmp.mkdir(mode=0o1777)
        exports = (f"export {key}={shlex.quote(value)}\n" for key, value in environment.items())
        (self.home / ".bashrc").write_text("".join(exports))
        # With this file present, Ray does not look for a cloud's metadata service.
        (self.home / "ray_bootstrap_config.yaml").write_text("{}")
        passwd = Path("/etc/passwd").read_text()
        root = f"root:x:0:0:root:{HOME}:/bin/bash"
        (self._directory / "passwd").write_text(re.sub(r"(?m)^root:.*", root, passwd))
        names = (f"{SUBNET}.{number} {name}\n" for name, number in HOSTS.items())
        (self._directory / "hosts").write_text("127.0.0.1 localhost\n" + "".join(names))
        self.start_namespaces()

    def start_namespaces(self):
        # The first process reaps orphans, and ends the host when the tests' pipe closes.
        init_command = ["bash", "-c", "echo; cat; exit"]
        unshare_command = [
            "unshare",
            "--net",
            "--pid",
            "--uts",
            "--ipc",
            "--mount-proc",
            "--kill-child",
        ]
        self._init = subprocess.Popen(
            unshare_command + init_command, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._init.stdout.readline()
        self._interface = f"veth{self._init.pid}"
        run_shell(f"""ip link add {self._interface} type veth peer name eth0 netns {self._init.pid}
                  ip link set {self._interface} master hub up""")
        script = f"""
            hostname {self.name}
            ip link set lo up; ip address add {self.address}/24 dev eth0
            ip link set eth0 address 02:00:00:00:00:{HOSTS[self.name]:02x} up
            cd {shlex.quote(str(self._directory))}
            mount --bind passwd /etc/passwd; mount --bind hosts /etc/hosts
            mount -t tmpfs tmpfs /dev/shm; mount -t tmpfs tmpfs /run
            mkdir /run/sshd {HOME} {SHARED}
            mount --bind home {HOME}; mount --bind {shlex.quote(str(self._shared))} {SHARED}
            for path in {shlex.join(map(str, (PROJECT, sys.prefix, sys.base_prefix)))}; do
                if [[ $path == /tmp/* ]]; then
                    mkdir -p ".$path"; mount --bind "$path" ".$path"
                fi
            done
            mount --rbind tmp /tmp"""
        subprocess.run(self._build_command(script), check=True)

    def start(self, command):
        script = f"cd; . ~/.bashrc; {command}"
        self.jobs.append(
            Job(self._build_command(script), self._directory / f"job-{len(self.jobs)}")
        )
        return self.jobs[-1]

    def run(self, command, succeeds=True):
        return self.start(command).wait(succeeds)

    def start_sshd(self, key):
        (self.home / "authorized_keys").write_text(Path(f"{key}.pub").read_text())
        self.run("""ssh-keygen -q -t ed25519 -N '' -f host_key
            /usr/sbin/sshd -f /dev/null -h ~/host_key -o AuthorizedKeysFile=authorized_keys \
                -o StrictModes=no -o PasswordAuthentication=no -o PrintLastLog=no""")

    @contextmanager
    def simulate_outage(self):
        """Drop every packet to and from the host, without closing any connection."""
        run_shell(f"ip link set {self._interface} nomaster")
        try:
            yield
        finally:
            if self._init.poll() is None:
                run_shell(f"ip link set {self._interface} master hub")

    def kill(self):
        """Kill every process on the host at once."""
        if self._init.poll() is None:
            self._init.communicate()
            for job in self.jobs:
                job.process.wait()
            run_shell(f"ip link delete {self._interface} 2>/dev/null || true")

    def _build_command(self, script):
        pid = self._init.pid
        enter = ["nsenter", f"--target={pid}", "--net", "--mount", "--uts", "--ipc"]
        clean = ["env", "-i", f"PATH={SYSTEM_PATH}", f"HOME={HOME}", "LANG=C.UTF-8", "TERM=dumb"]
        processes = f"--pid=/proc/{pid}/ns/pid_for_children"
        return [*enter, processes, *clean, "bash", "--norc", "-ec", script]


def link_site_packages(host, venv):
    """Give a host a Python with Ray and the other libraries of this one, but without raysearch."""
    directory = host.home / venv
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", directory], check=True)
    (site,) = directory.glob("lib/python*/site-packages")
    for library in Path(sys.prefix, site.relative_to(directory)).iterdir():
        if "raysearch" not in library.name:
            (site / library.name).symlink_to(library)
    ray = directory / "bin/ray"
    ray.write_text(f"#!{HOME}/{venv}/bin/python\nfrom ray.scripts.scripts import main\nmain()\n")
    os.chmod(ray, 0o755)
