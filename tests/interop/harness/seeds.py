"""The seeds of the randomised tests, which `CORELANE_SEED` and `CORELANE_SEEDS` choose."""

import os

SEED = int(os.environ.get("CORELANE_SEED", "0"))
# For tests that run once for each.
SEEDS = range(SEED, SEED + int(os.environ.get("CORELANE_SEEDS", "1")))
