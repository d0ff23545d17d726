"""Scenes with known stacks: `work.py SCENE SECONDS`. It imports built-in modules only."""

import _thread
import posix
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

SECONDS = float(sys.argv[2])


def spin(turns: int = 20_000) -> int:
    total = 0
    for turn in range(turns):
        total += turn * turn % 7
    return total


def turns(share: float = 1.0) -> "Iterator[None]":
    """Goes on for a share of the time, counted on this thread's CPU clock."""
    end = time.thread_time() + share * SECONDS
    while time.thread_time() < end:
        yield


class Sorter:
    def key(self, item: int) -> int:
        return spin(2_000) - item

    def run(self) -> None:
        print(flush=True)
        for _ in turns():
            items = list(range(100))
            items.sort(key=self.key)


def numbers() -> "Iterator[int]":
    for _ in turns(1 / 6):
        yield spin()


async def awaited() -> None:
    for _ in turns(1 / 6):
        spin()


async def awaiting() -> None:
    await awaited()


class Größe:
    def __init__(self) -> None:
        self.total = 计算()


def 计算() -> int:
    return sum(spin() for _ in turns(1 / 6))


def read_zeros() -> None:
    zeros = posix.open("/dev/zero", posix.O_RDONLY)
    for _ in turns(1 / 6):
        posix.read(zeros, 100_000)


def in_thread(done: "_thread.LockType") -> None:
    for _ in turns(1 / 6):
        spin()
    done.release()


def in_child() -> None:
    for _ in turns(1 / 6):
        spin()
    posix._exit(0)


def mixed() -> None:
    done = _thread.allocate_lock()
    done.acquire()
    if posix.fork() == 0:
        in_child()
    _thread.start_new_thread(in_thread, (done,))
    sum(numbers())
    try:
        awaiting().send(None)
    except StopIteration:
        Größe()
    read_zeros()
    done.acquire()
    posix.wait()


def call_even(source: str) -> None:
    exec(compile(source.format("even"), "\U0001f40d.py", "exec"), {"spin": spin})  # noqa: S102


def call_odds(source: str) -> None:
    exec(compile(source.format("odds"), "\U0001f40d.py", "exec"), {"spin": spin})  # noqa: S102


def reuse() -> None:
    """Code is freed at once, and other code of the same shape gets its addresses."""
    for turn, _ in enumerate(turns()):
        name = f"{{0}}_{turn % 1000:03}"
        source = f"def {name}(): spin()\n{name}()\ndel {name}"
        call_even(source)
        call_odds(source)


def descend(depth: int) -> None:
    if depth > 0:
        descend(depth - 1)
    else:
        for _ in turns(1 / 2):
            spin()


def deep() -> None:
    sys.setrecursionlimit(10_000)
    descend(2_000)
    descend(5_000)


{"sort": Sorter().run, "mixed": mixed, "reuse": reuse, "deep": deep}[sys.argv[1]]()
