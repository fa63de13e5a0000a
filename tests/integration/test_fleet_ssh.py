"""`fleet --nodes`, over a real sshd."""

import json

import pytest

from tests.fakes.machine import COMMAND, Machine
from tests.netns import preflight_on, script
from tests.support import need

pytestmark = pytest.mark.integration


def test_a_fleet_with_one_host_down_and_one_silent(netns, libraries):
    need("sshd", "ssh")
    folder = netns.folder
    for index, settings in ((1, {}), (2, {"wrong": "pf_add"}), (3, {})):
        preflight_on(Machine(folder / f"127.0.0.{index}", libraries).nvidia(1, **settings))
    (folder / "127.0.0.4").mkdir()
    script(folder / "127.0.0.4/preflight", "echo '::error::no licence' >&2")
    which = 'echo Welcome; host=$(echo "$SSH_CONNECTION" | cut -d" " -f3)'
    program = script(folder / "preflight", f'{which}; exec {folder}/$host/preflight "$@"')
    for key in ("host", "user"):
        netns.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    settings = [f"HostKey {folder}/host", f"AuthorizedKeysFile {folder}/user.pub", "StrictModes no"]
    settings += [f"ListenAddress 127.0.0.{index}" for index in range(1, 5)]
    (folder / "sshd.conf").write_text("\n".join([*settings, "UsePAM no", ""]))
    netns.run("mkdir", "/run/sshd")
    netns.serve("/usr/sbin/sshd", "-De", "-f", folder / "sshd.conf")
    netns.wait_for_port(22)

    trust = "-F none -i user -oStrictHostKeyChecking=no -oUserKnownHostsFile=known -oLogLevel=ERROR"
    options = (
        "--command",
        program,
        "--launch-options",
        trust,
        "--only",
        "init, malloc",
        "--strict",
    )
    done = netns.run(COMMAND, "fleet", "--nodes", "127.0.0.[1-5]", *options, "--report", "json=all")
    hosts = {host["host"][-1]: host for host in json.loads((folder / "all").read_text())["hosts"]}
    verdicts = [hosts[name]["verdict"] for name in "12345"]
    assert (done.returncode, verdicts) == (5, ["healthy", "faulty", "healthy", "error", "error"]), (
        done
    )
    assert "127.0.0.[1,3]" in done.stdout
    assert "Connection refused" in hosts["5"]["findings"][0]["summary"]
    assert "ssh exited with status 0: ::error::no licence" in hosts["4"]["findings"][0]["summary"]
    assert " ::error" not in done.stdout
