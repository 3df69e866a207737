"""The package, and the README's first commands."""

import os
import re
import subprocess

import pytest

from harness.brokers import Corelane
from harness.cache import SUITE

ROOT = SUITE.parents[1]


def test_the_package_has_a_binary_that_serves_and_all_that_goes_with_it(tmp_path, monkeypatch):
    package = subprocess.check_output([ROOT / "tuning/deb/build", tmp_path], text=True).strip()
    tree = tmp_path / "tree"
    subprocess.run(["dpkg-deb", "--extract", package, tree], check=True)
    unit = (tree / "lib/systemd/system/corelane.service").read_text()
    binary, _, settings = re.search("ExecStart=/(.*) (serve) /(.*)", unit).groups()
    assert (tree / settings).is_file()
    assert (tree / "usr/share/man/man1/corelane-topic-create.1.gz").is_file()
    subprocess.run(
        ["bash", "-n", tree / "usr/share/bash-completion/completions/corelane"], check=True
    )

    monkeypatch.setenv("CORELANE_BIN", str(tree / binary))
    with Corelane(tmp_path / "broker") as broker:
        command = [tree / binary, "--bootstrap-server", broker.address]
        subprocess.run([*command, "produce", "t"], input=b"hello", check=True)
        assert subprocess.check_output([*command, "consume", "t", "--exit"]) == b"hello\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="its fixed ports need a network namespace")
def test_the_readmes_first_commands(tmp_path):
    """The binary under test stands in for the release build."""
    serve, first_record, *_ = re.findall("```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    (tmp_path / "target/release").mkdir(parents=True)
    (tmp_path / "target/release/corelane").symlink_to(Corelane.binary())
    script = f"""
        ip link set lo up
        cargo() {{ [[ $1$2$3 == run--release-- ]] && exec target/release/corelane "${{@:4}}"; }}
        {{ {serve} }} &
        trap "kill $!; wait" EXIT
        export no_proxy='*'
        until curl --silent --fail 127.0.0.1:8092/readyz; do kill -0 $!; sleep 0.1; done
        {first_record}
    """
    command = ["unshare", "--net", "bash", "-euo", "pipefail", "-c", script]
    output = subprocess.check_output(command, cwd=tmp_path, text=True, timeout=120)
    assert "\nhello\n" in output
    assert '"value":"hello"' in output
