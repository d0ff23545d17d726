"""One thread keeps the GIL for argv[1] ms in a call, while another waits. Prints that time in µs."""

import ctypes
import sys
import threading
import time

# Unlike CDLL, this does not release the lock.
libc = ctypes.PyDLL(None)


def hog() -> None:
    time.sleep(0.1)
    start = time.monotonic()
    libc.usleep(1000 * int(sys.argv[1]))
    print(round((time.monotonic() - start) * 1e6))
    # A thread's name is read up to a second after its sample, and only while it lives.
    time.sleep(0.8)


def tick() -> None:
    while hogger.is_alive():
        time.sleep(0.001)


hogger = threading.Thread(target=hog, name="hogger")
hogger.start()
tick()
