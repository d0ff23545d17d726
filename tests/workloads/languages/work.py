import itertools

TURNS = 3000


def spin(turns: int) -> int:
    x = 0
    for i in range(turns):
        x = (x * 31 + i) & 0xFFFFFF
    return x


def heavy() -> None:
    spin(3 * TURNS)


def callback(turns: int) -> int:
    return spin(turns)


def light() -> None:
    sorted([TURNS], key=callback)


def main() -> None:
    for number in itertools.count():
        heavy()
        light()
        if number == 5:
            print(flush=True)


main()
