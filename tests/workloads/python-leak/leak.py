"""Holds a large table, makes garbage, and loses a few small objects at each line of its input."""

import sys

lost: dict[int, tuple[int, str]] = {}


def load_table() -> list[bytes]:
    return [bytes(200) + str(number).encode() for number in range(150_000)]


def handle(first: int) -> int:
    return len([(number, str(number)) for number in range(first, first + 500)])


def remember(first: int) -> None:
    for number in range(first, first + 4000):
        lost[number] = (number, f"request {number}")


def main() -> None:
    print("ready", flush=True)
    table: list[bytes] = []
    for turn, _ in enumerate(sys.stdin):
        table = table or load_table()
        handle(turn * 500)
        remember(turn * 4000)
        print("ready", flush=True)


main()
