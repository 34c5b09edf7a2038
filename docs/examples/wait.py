#!/usr/bin/env python3
"""Waits until a node can run pods. It prints each change, and then the fix if the node stays broken.

usage: wait.py [URL [SECONDS]]
"""

import json
import sys
import time
import urllib.request

# A cause must last this long before the client gives up. A DaemonSet that was just applied shows within that time.
CONFIRM_SECONDS = 4


def ask(url: str) -> dict | None:
    """The report, as soon as the node is ready or after 2 s. None while the daemon restarts."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"{url}/v1/report?fresh&wait=2s", timeout=40) as answer:
            return json.load(answer)
    except OSError:
        time.sleep(1)
        return None


def wait(url: str, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    last_hope = time.monotonic()
    report: dict = {}
    shown = ""
    while time.monotonic() < deadline:
        report = ask(url) or {"message": "nodeready does not answer", "ready": False, "all_transient": True}
        if report["message"] != shown:
            shown = report["message"]
            print(shown, flush=True)
        if report["ready"]:
            return True
        if report["all_transient"]:
            last_hope = time.monotonic()
        elif time.monotonic() - last_hope > CONFIRM_SECONDS:
            break
    for check in report.get("checks", []):
        if check["id"] in report["causes"]:
            print(f"To fix {check['id']}:", *check["fix"], sep="\n  ")
    return False


if __name__ == "__main__":
    address = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:9440"
    sys.exit(not wait(address, float(sys.argv[2]) if len(sys.argv) > 2 else 600))
