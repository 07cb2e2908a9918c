"""Reading speed: PostgreSQL against its driver's bare read, and JSON Lines against CSV. The rows are made up.

    python -m benchmarks.reading postgresql --rows 20000000
    python -m benchmarks.reading jsonl --rows 5000000

It starts a PostgreSQL server of its own on loopback. Each figure is the best of several fresh processes.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.io import servers

COLUMNS = "customer_id, product_id, quantity, created_at"
FILL = f"""
CREATE TABLE orders ({COLUMNS}) AS
SELECT (random() * %(rows)s / 100)::int, (random() ^ 3 * 50000)::int, 1 + (random() * 3)::int,
       timestamptz '2020-01-01' + n * interval '5 seconds'
FROM generate_series(1, %(rows)s) n
"""


def ours(source, table=None):
    import logging

    from alsoliked.io import read

    logging.disable()
    return lambda: read(source, table=table)


def bare_rows(port):
    """Psycopg's usual way to stream a result: a cursor on the server, fetched in batches."""
    connection = servers.connect("postgresql", port)

    def read():
        with connection.transaction(), connection.cursor("all", binary=True) as cursor:
            cursor.execute(f"SELECT {COLUMNS} FROM orders")
            while cursor.fetchmany(200_000):
                pass

    return read


def bare_copy(port):
    """Psycopg's quickest way, which parses nothing and keeps nothing."""
    connection = servers.connect("postgresql", port)

    def read():
        with connection.cursor().copy(f"COPY (SELECT {COLUMNS} FROM orders) TO STDOUT (FORMAT csv)") as copy:
            for _ in copy:
                pass

    return read


def _timed(prepare, arguments):
    read = prepare(*arguments)
    start = time.perf_counter()
    read()
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def compare(ways, repeats):
    """Print each way's seconds, its peak memory, and how many times as long the first way takes."""
    results = {name: [] for name in ways}
    for _ in range(repeats):
        for name, (prepare, *arguments) in ways.items():
            with multiprocessing.get_context("forkserver").Pool(1) as pool:
                results[name].append(pool.apply(_timed, (prepare, arguments)))
    first = min(next(iter(results.values())))[0]
    print("| read | seconds | peak GB | the first takes |\n|---|---|---|---|")
    for name, runs in results.items():
        seconds, peak = min(runs)[0], max(peak for _, peak in runs)
        print(f"| {name} | {seconds:.2f} | {peak:.2f} | {first / seconds:.2f} × |")


def postgresql(rows, repeats):
    with servers.postgresql() as port:
        with closing(servers.connect("postgresql", port)) as connection:
            connection.execute(FILL % {"rows": rows})
            connection.execute("VACUUM ANALYZE orders")
        ways = {
            "alsoliked": (ours, servers.address("postgresql", port), "orders"),
            "Psycopg, rows": (bare_rows, port),
            "Psycopg, COPY": (bare_copy, port),
        }
        compare(ways, repeats)


def jsonl(rows, repeats):
    import numpy as np
    import polars as pl

    draw = np.random.default_rng(0).integers
    frame = pl.DataFrame(
        {
            "user": draw(0, rows // 100 + 2, rows),
            "item": draw(0, 50_000, rows),
            "rating": draw(1, 11, rows) / 2,
            "timestamp": draw(10**9, 17 * 10**8, rows),
        }
    )
    with tempfile.TemporaryDirectory() as folder:
        frame.write_ndjson(lines := Path(folder, "ratings.jsonl"))
        frame.write_csv(table := Path(folder, "ratings.csv"))
        compare({"JSON Lines": (ours, lines), "CSV": (ours, table)}, repeats)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", choices=["postgresql", "jsonl"])
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    {"postgresql": postgresql, "jsonl": jsonl}[options.source](options.rows, options.repeats)
