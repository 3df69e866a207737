"""Prometheus's own tool accepts the metrics, the alert rules and the dashboard's queries."""

import json
import re
import subprocess
from urllib.request import urlopen

import pytest

from harness.brokers import HOST, Corelane, free_port
from harness.cache import SUITE

TUNING = SUITE.parents[1] / "tuning"
ALERTS = TUNING / "alerts.yml"


def promtool(*arguments, text=None):
    done = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    http = f"{HOST}:{free_port()}"
    with Corelane(tmp_path_factory.mktemp("monitored"), {"http.listener": http}) as broker:
        for line in ("produce t", "group reset g --topic t --to start --yes"):
            command = [broker.binary(), *line.split(), "--bootstrap-server", broker.address]
            subprocess.run(command, input=b"a\n", check=True, capture_output=True)
        with urlopen(f"http://{http}/metrics") as response:
            return response.read().decode()


def test_the_metrics_follow_the_conventions(page):
    promtool("check", "metrics", text=page)


def test_the_rules_and_the_dashboard_are_valid_and_use_metrics_that_exist(page, tmp_path):
    dashboard = (TUNING / "dashboard.json").read_text()
    queries = [it["expr"] for panel in json.loads(dashboard)["panels"] for it in panel["targets"]]
    rules = [
        {"record": f"query:{number}", "expr": query.replace("$__rate_interval", "1m")}
        for number, query in enumerate(queries)
    ]
    (tmp_path / "panels").write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    promtool("check", "rules", ALERTS, tmp_path / "panels")
    used = set(re.findall(r"corelane_\w+", dashboard + ALERTS.read_text()))
    assert used - set(re.findall(r"corelane_\w+", page)) == set()


def test_leaderless_partitions_are_counted_once_and_alert_after_a_minute(tmp_path):
    series = [
        {
            "series": f'corelane_leaderless_partitions{{job="j",instance="{node}",shard="{n}"}}',
            "values": "0 2 2 2",
        }
        for node in "ab"
        for n in "01"
    ]
    alert = {
        "exp_labels": {"job": "j", "severity": "critical"},
        "exp_annotations": {
            "summary": "4 partitions have no leader. corelane cluster status names them."
        },
    }
    checks = [
        {"eval_time": time, "alertname": "CorelanePartitionsWithoutLeader", "exp_alerts": alerts}
        for time, alerts in (("1m", []), ("2m", [alert]))
    ]
    case = {"interval": "1m", "input_series": series, "alert_rule_test": checks}
    (tmp_path / "case").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": [case]}))
    promtool("test", "rules", tmp_path / "case")
