"""A shop whose orders queue for one lock. Most of the server's threads wait for a request."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from flask import Flask

app = Flask(__name__)
stock_lock = threading.Lock()
mailers = ThreadPoolExecutor(8)


def price(item: int) -> int:
    return len(json.dumps([item] * 200))


def reserve() -> None:
    with stock_lock:  # contended
        time.sleep(0.02)


def orders() -> str:
    reserve()
    # More jobs than mailers, so that each of them starts, and works now and then.
    list(mailers.map(time.sleep, [0.001] * 8))
    return str(sum(map(price, range(20))))


def housekeeping() -> None:
    while True:
        time.sleep(3600)


app.add_url_rule("/orders", view_func=orders)
threading.Thread(target=housekeeping, daemon=True).start()
