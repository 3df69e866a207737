"""Serves requests with the driver module that the first argument names."""

import asyncio
import importlib
import inspect
import json
import sys
import traceback

from drivers import emit
from harness.contract import Record


def main() -> None:
    driver = importlib.import_module(f"drivers.{sys.argv[1]}")
    for line in sys.stdin.buffer:
        request = json.loads(line)
        operation = getattr(driver, request.pop("operation"))
        if "records" in request:
            request["records"] = [Record.from_json(record) for record in request["records"]]
        try:
            if inspect.iscoroutinefunction(operation):
                asyncio.run(operation(**request))
            else:
                operation(**request)
        except Exception as error:
            emit({"done": True, "error": traceback.format_exc(), "code": driver.error_code(error)})
        else:
            emit({"done": True})


if __name__ == "__main__":
    main()
