"""The differences from Kafka that are meant. Each has its row in docs/compatibility.md."""

from differential.compare import ABSENT, Difference, Tolerance

INVALID_TIMESTAMP, INVALID_RECORD = 32, 87
RESOURCE_NOT_FOUND, DUPLICATE_RESOURCE, UNACCEPTABLE_CREDENTIAL = 91, 92, 93
FROM_ALL_BROKERS, FROM_FILE, FROM_DEFAULT = 3, 4, 5


def _are_both_texts(difference: Difference) -> bool:
    return all(isinstance(value, str) and value != ABSENT for value in difference.values)


def _begins_after_the_batches(difference: Difference) -> bool:
    partition = difference.path.partition("AbortedTransactions")[0]
    reply = difference.expected.reply
    end = reply[f"{partition}LastStableOffset"]
    # Where Corelane's list is empty, the path is that of the list.
    is_list = difference.path.endswith("AbortedTransactions")
    first = (
        reply.get(f"{difference.path}[#1].FirstOffset")
        if is_list
        else difference.beside("FirstOffset")[0]
    )
    return isinstance(first, int) and isinstance(end, int) and first >= end


def _awaits_its_leader(difference: Difference) -> bool:
    state = difference.found.reply[difference.path.partition("Members")[0] + "GroupState"]
    return state == "CompletingRebalance" and difference.values[1] == b""


TOLERATED = [
    Tolerance("Error messages", r".*ErrorMessage"),
    Tolerance("Error messages", r".*\.Documentation", _are_both_texts),
    Tolerance("The requests and features on offer", r"ApiVersions (ApiKeys|\w+Features).*"),
    Tolerance(
        "Positions and nodes in DescribeQuorum",
        r"DescribeQuorum (Nodes.*|.*\.(LeaderEpoch|HighWatermark|LogEndOffset|ReplicaDirectoryId))",
    ),
    Tolerance(
        "`log_start_offset` beside",
        r"Produce .*\.LogStartOffset",
        lambda it: (
            it.values[1] == -1 and it.beside("ErrorCode")[1] in (INVALID_TIMESTAMP, INVALID_RECORD)
        ),
    ),
    Tolerance(
        "`log_append_time_ms` for a repeated batch",
        r"Produce .*\.LogAppendTimeMs",
        lambda it: it.values[1] == -1 and it.values[0] in it.asked("MaxTimestamp"),
    ),
    Tolerance(
        "A default for topics that has several names",
        r"DescribeConfigs .*\[(retention|segment|segment\.jitter|flush)\.ms\]\.Synonyms.*",
        lambda it: it.values[0] in (ABSENT, []),
    ),
    Tolerance(
        "A default for topics that has several names",
        r".*Configs\[retention\.ms\]\.ConfigSource",
        lambda it: it.values == (FROM_DEFAULT, FROM_FILE),
    ),
    Tolerance(
        "A user named twice in AlterUserScramCredentials",
        r"AlterUserScramCredentials .*\.ErrorCode",
        lambda it: (
            it.values[0] in (RESOURCE_NOT_FOUND, UNACCEPTABLE_CREDENTIAL)
            and it.values[1] == DUPLICATE_RESOURCE
        ),
    ),
    Tolerance(
        "`last_timestamp` in DescribeProducers",
        r"DescribeProducers .*\.LastTimestamp",
        lambda it: it.values[1] == "<now>",
    ),
    Tolerance(
        "A fetch's `aborted_transactions`",
        r"Fetch .*\.AbortedTransactions.*",
        _begins_after_the_batches,
    ),
    Tolerance(
        "The heartbeat interval of a member that waits",
        r"ConsumerGroupHeartbeat HeartbeatIntervalMs",
        lambda it: it.values == (5000, 500),
    ),
    Tolerance(
        "Assignments in DescribeGroups", r"DescribeGroups .*\.MemberAssignment", _awaits_its_leader
    ),
    Tolerance(
        "`min.insync.replicas` for all brokers",
        r".*Configs\[min\.insync\.replicas\]\.ConfigSource",
        lambda it: it.values == (FROM_ALL_BROKERS, FROM_DEFAULT),
    ),
]

# Those that the scenarios step around, since the brokers would go on from different states.
AVOIDED = [
    "A broker setting that is unknown",
    "A commit to a new group in which every offset is refused",
    "A fetch that reaches from a segment",
    "A resource named twice in AlterConfigs",
    "InitProducerId while a transaction is open",
    "Metadata that auto-creates a topic",
    "The highest timestamp, after DeleteRecords",
    "Which member the `uniform` assignor gives a partition",
]
