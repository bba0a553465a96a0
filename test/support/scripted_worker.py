"""Stands in for copyplan-worker, as a GPU that is as busy or as slow as a test needs.

WORKER_SCRIPT names a JSON file with a list of replies for each job, of which the last repeats. The name
of each job is appended to the file beside it that ends in .log.
"""

import json
import os
import socket
from pathlib import Path

script = Path(os.environ["WORKER_SCRIPT"])
log = script.with_suffix(".log")
with socket.socket(fileno=3) as channel, channel.makefile() as lines:
    job = json.loads(lines.readline())["job"]
    replies = json.loads(script.read_text())[job]
    done = log.read_text().split()
    log.write_text(" ".join([*done, job]))
    channel.sendall(json.dumps(replies[min(done.count(job), len(replies) - 1)]).encode() + b"\n")
