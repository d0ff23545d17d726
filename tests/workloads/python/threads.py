"""Five named threads with a known call graph, and one that only sleeps. It never ends."""

import threading


def spin(turns: int) -> int:
    total = 0
    for turn in range(turns):
        total += turn * turn % 7
    return total


def heavy() -> int:
    return spin(20_000) + spin(20_000) + spin(20_000)


def light() -> int:
    """It is called back from C."""
    return sum(map(spin, [20_000]))


def work() -> None:
    everyone.wait()
    while True:
        heavy()
        light()


def rest() -> None:
    everyone.wait()
    threading.Event().wait()


everyone = threading.Barrier(7)
for number in range(5):
    threading.Thread(target=work, name=f"a worker with a long name é{number}").start()
threading.Thread(target=rest, name="sleeper").start()
everyone.wait()
print(flush=True)
