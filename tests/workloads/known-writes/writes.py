"""Makes known numbers of writes and page faults; build.sh describes them."""

import mmap
import os
import sys

SMALL, LARGE = bytes(100), bytes(4096)


def small_writes(fd: int) -> None:
    for _ in range(3):
        os.write(fd, SMALL)


def large_write(fd: int) -> None:
    os.write(fd, LARGE)


def touch(memory: mmap.mmap) -> None:
    for offset in range(0, len(memory), mmap.PAGESIZE):
        memory[offset] = 1


def pause() -> None:
    os.write(1, b"\n")
    os.read(0, 1)


def main(rounds: int, pages: int) -> None:
    fd = os.open("/dev/null", os.O_WRONLY)
    memory = mmap.mmap(-1, pages * mmap.PAGESIZE, mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    # The first time also brings in the code.
    touch(memory)
    memory.madvise(mmap.MADV_DONTNEED)
    pause()
    touch(memory)
    for _ in range(rounds):
        small_writes(fd)
        large_write(fd)
    pause()


main(int(sys.argv[1]), int(sys.argv[2]))
