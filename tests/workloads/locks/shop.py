import queue
import sys
import threading
import time

table = threading.Lock()
asked, caused, released = [0.0] * 4, [0.0] * 4, 0.0


def hold(own: int, seconds: float) -> None:
    global released
    asked[own] = 0
    time.sleep(seconds)
    now = time.monotonic()
    caused[own] += sum(now - max(since, released) for since in asked if since)
    released = now


def rebuild() -> None:
    with table:
        hold(0, 0.02)


def lookup(own: int) -> None:
    with table:
        hold(own, 0.0015)


def work(own: int, end: float) -> None:
    while time.monotonic() < end:
        asked[own] = time.monotonic()
        lookup(own) if own else rebuild()
        time.sleep(0.0003)


def audit() -> None:
    while True:
        time.sleep(0.03)


def crunch(end: float) -> None:
    while time.monotonic() < end:
        pass


def poll(end: float) -> None:
    while time.monotonic() < end:
        time.sleep(0.001)


end = time.monotonic() + float(sys.argv[2])
for task in [audit, queue.Queue[None]().get]:
    threading.Thread(target=task, daemon=True).start()
if sys.argv[1] == "gil":
    threads = [threading.Thread(target=it, args=(end,)) for it in [crunch, poll, poll]]
else:
    threads = [threading.Thread(target=work, args=(own, end)) for own in range(4)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
if any(caused):
    print(caused[0] / sum(caused), flush=True)
    sys.stdin.readline()
