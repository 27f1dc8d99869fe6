"""Time and memory of `gsa-report` on a CSV table of 50 inputs, from start-up to the written report.

python benchmarks/report.py            10,000 and 100,000 rows
python benchmarks/report.py 1000000    any other sizes
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

COLUMN_COUNT = 50
CHUNK_ROWS = 50_000


def write_table(path, row_count):
    """Write Friedman's first function of five of the inputs, with noise, at full precision."""
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, row_count, CHUNK_ROWS):
            x = rng.random((COLUMN_COUNT, min(CHUNK_ROWS, row_count - start)))
            y = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
            columns = {f"x{j}": column for j, column in enumerate(x)} | {"y": rng.normal(y)}
            options = pyarrow.csv.WriteOptions(include_header=not start)
            pyarrow.csv.write_csv(pa.table(columns), file, options)


def measure_report(row_count):
    with tempfile.TemporaryDirectory() as directory:
        table = Path(directory) / "table.csv"
        write_table(table, row_count)
        command = [sys.executable, "-m", "gsa_widgets.cli", table, "--target", "y", "-o", directory]
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        assert status == 0
        indices = pd.read_csv(next(Path(directory).glob("*-indices.csv")))
        totals = indices[(indices.method == "sobol") & (indices["index"] == "ST")]
        important_inputs = sorted(totals.input[totals.verdict == "matters"])
        memory = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        size = next(Path(directory).glob("*.html")).stat().st_size
        return (
            f"| {row_count:,} | {table.stat().st_size / 1e6:,.0f} MB | {seconds:.1f} s | "
            f"{memory / 1e9:.2f} GB | {size / 1e6:.1f} MB | {indices.method.nunique()} | "
            f"{', '.join(important_inputs)} |"
        )


if __name__ == "__main__":
    print("| rows | CSV | time | peak memory | report | methods | inputs found (x0 to x4 matter) |")
    print("|---:|---:|---:|---:|---:|---:|---|")
    for row_count in [int(size) for size in sys.argv[1:]] or [10_000, 100_000]:
        print(measure_report(row_count), flush=True)
