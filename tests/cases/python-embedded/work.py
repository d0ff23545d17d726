import sys
import time


def leaf() -> int:
    total = 0
    for number in range(20000):
        total += number * number
    return total


def middle(end: float) -> None:
    while time.process_time() < end:
        leaf()


def outer(seconds: float) -> None:
    middle(time.process_time() + seconds)


outer(float(sys.argv[1]))
