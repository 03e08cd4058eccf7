"""Time `placekind serve` on loopback: one client, and then 32 for a minute.

The clients run on the same machine, so they take some of its time.
"""

import argparse
import base64
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path

import numpy as np
from measure import print_table

import placekind
from placekind.storage import kind_of

CLIENTS, MAX_BODIES = 32, 5_000


def bodies(model: Path, table: Path) -> list[bytes]:
    if kind_of(model) == "places":
        rows = placekind.read_places(table).select("name", "lon", "lat")[:MAX_BODIES].to_dicts()
    else:
        rows = [
            {
                "text": text,
                "photos": [base64.b64encode(Path(p).read_bytes()).decode() for p in paths],
            }
            for text, paths in placekind.read_posts(table).select("text", "image")[:200].rows()
        ]
    return [json.dumps(row).encode() for row in rows]


def client(address: str, requests: list[bytes], seconds: float) -> list[tuple[float, bool]]:
    """Each request's milliseconds, and whether it succeeded."""
    connection, results, end = HTTPConnection(address), [], time.perf_counter() + seconds
    for body in cycle(requests):
        if (start := time.perf_counter()) > end:
            break
        connection.request("POST", "/predict", body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        is_good = "predicted_category" in json.load(response) and response.status == 200
        results.append((1_000 * (time.perf_counter() - start), is_good))
    return results


def figures(address: str, requests: list[bytes], clients: int, seconds: float) -> dict[str, str]:
    with ThreadPoolExecutor(clients) as pool:
        parts = pool.map(lambda n: client(address, requests[n::clients], seconds), range(clients))
    times, good = np.array([result for part in parts for result in part]).T
    return {
        "Requests": f"{len(times):,}",
        "Failed": f"{(good == 0).sum()}",
        "Median, ms": f"{np.median(times):.1f}",
        "99th percentile, ms": f"{np.percentile(times, 99):.1f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("table", type=Path, help="the places or posts to ask about")
    parser.add_argument("--crowd-seconds", type=float, default=60)
    arguments = parser.parse_args()
    requests = bodies(arguments.model, arguments.table)
    command = [sys.executable, "-m", "placekind", "serve", arguments.model, "--port", "0", "-q"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip().removeprefix("http://")
            table = {"One client, 20 s": figures(address, requests, 1, 20)}
            if seconds := arguments.crowd_seconds:
                table[f"{CLIENTS} clients, {seconds:g} s"] = figures(
                    address, requests, CLIENTS, seconds
                )
        finally:
            server.terminate()
    print_table("/predict", table)


if __name__ == "__main__":
    main()
