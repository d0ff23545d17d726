import sys
import time

import gevent
from greenlet import greenlet


def leaf() -> int:
    total = 0
    for number in range(20000):
        total += number * number
    return total


def task() -> None:
    while True:
        main.switch()
        leaf()


def start(_: int) -> int:
    worker.switch()
    return 0


def job() -> None:
    max([0], key=lambda _: leaf())
    gevent.sleep(0)


main = greenlet.getcurrent()
worker = greenlet(task)
sorted([0], key=start)  # The greenlet is born under a sort, which then ends.
open("ready", "w").close()
end = time.process_time() + float(sys.argv[1])
while time.process_time() < end:
    worker.switch()
    gevent.spawn(job).join()
    leaf()
