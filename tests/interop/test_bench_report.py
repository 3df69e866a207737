"""`benches/run report`, on figures made up for the purpose."""

import json
import subprocess
from pathlib import Path
from xml.etree import ElementTree

RUN = Path(__file__).resolve().parents[2] / "benches/run"
PAGE = "above\n<!-- begin: benches/run report -->\nold\n<!-- end: benches/run report -->\nbelow\n"


def entry(part, *turns, failure=None):
    return {
        "conditions": {"cores": "1 + 1"},
        "memory_bytes": 2**30,
        "turns": [{part: figures} for figures in turns],
        "failure": failure,
    }


def rates(*values, **more):
    return entry("produce", *({"records_per_second": value, **more} for value in values))


def latency(offered, taken, p99_ms):
    figures = {"offered": offered, "records_per_second": taken, "end_to_end_p99_ms": p99_ms}
    return entry("50%", figures)


def report(folder, rows):
    results, page = folder / "results.json", folder / "page.md"
    results.write_text(json.dumps({"setup": {}, "rows": rows}))
    page.write_text(PAGE)
    subprocess.run([RUN, "report", "--results", results, "--page", page], check=True)
    return page.read_text()


def verdict(page, goal):
    [line] = [line for line in page.splitlines() if f"| {goal} |" in line]
    return line.split("|")[-2].strip(" *")


def test_medians_decide_and_losses_and_failures_are_shown(tmp_path):
    keyed = {
        "corelane": rates(900.0, 100.0, 400.0, generator_cpu_percent=95, gib=1),
        "kafka": rates(200.0),
        "kafka-flush": rates(41.0),
        "rocketmq": entry("produce", failure="no space"),
    }
    page = report(tmp_path, {"keyed-1000": keyed})
    goals = ("2 times Kafka", "10 times syncing Kafka", "2 times RocketMQ")
    assert [verdict(page, goal) for goal in goals] == ["met", "missed", "a turn failed"]
    assert "| Corelane † ‡ | 400 (100-900) |" in page
    assert "RocketMQ at `keyed-1000` failed: no space" in page
    assert (page[:6], page[-6:], "\nold\n" in page) == ("above\n", "below\n", False)
    plot = ElementTree.parse(tmp_path / "plots/throughput.svg")
    assert len(plot.findall("{*}circle")) == 3


def test_latency_counts_only_at_the_same_rate_and_if_that_was_carried(tmp_path):
    def judge(ours):
        page = report(tmp_path, {"latency": {"corelane": ours, "kafka": latency(100, 100, 1.2)}})
        return verdict(page, "half of Kafka's, or 1 ms")

    assert judge(latency(100, 100, 0.9)) == "met"
    assert judge(latency(100, 100, 1.1)) == "missed"
    assert judge(latency(100, 50, 0.9)) == "missed"
    assert judge(latency(90, 90, 0.9)) == "not measured"


def test_no_verdict_rests_on_a_failed_turn_or_on_unequal_conditions(tmp_path):
    def judge(**changes):
        keyed = {"corelane": rates(900.0) | changes, "kafka": rates(200.0)}
        return verdict(report(tmp_path, {"keyed-1000": keyed}), "2 times Kafka")

    assert judge() == "met"
    assert judge(failure="records were lost") == "a turn failed"
    assert judge(conditions={"cores": "2 + 1"}) == "not measured alike"
