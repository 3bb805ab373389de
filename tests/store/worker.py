"""A gateway process for the races: `worker.py FOLDER THREADS CALLS`.

Each call that runs appends a line to the file `effects`. The threads start together, on a line of
standard input.
"""

import gc
import os
import sys
import threading
from pathlib import Path

from reachgate import Gateway

gc.freeze()  # It then exits sooner.
folder, threads, calls = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
effects = os.open(folder / "effects", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
unique = "unique" in sys.argv


def refund(amount, account=""):
    os.write(effects, f"{account}\n".encode())


def work(run):
    start.wait()
    for number in range(calls):
        account = f"{run.id}-{number}" if unique else "a"
        assert (
            run.call("bank.refund", {"amount": 1, "account": account}).reason != "store_unavailable"
        )


with Gateway.open(folder, functions={"bank.refund": refund}) as gateway:
    start = threading.Event()
    workers = [threading.Thread(target=work, args=[gateway.run("teller")]) for _ in range(threads)]
    threading.excepthook = lambda failure: os._exit(1)
    for worker in workers:
        worker.start()
    print("ready", flush=True)
    sys.stdin.readline()
    start.set()
    for worker in workers:
        worker.join()
