"""The drivers written in Python: a module per client, with a function per operation."""

import json

from harness.contract import Json


def emit(line: Json) -> None:
    print(json.dumps(line), flush=True)
