import asyncio
import json
import random

WORKERS, ORDERS, PAGES = 2, 600, 1000


def render() -> str:
    fresh = [{"id": number, "cents": random.randrange(100_000)} for number in range(ORDERS)]
    orders = sorted(json.loads(json.dumps(fresh)), key=lambda order: order["cents"])
    return "".join(f"<li>{order['id']}: {order['cents'] / 100:.2f}</li>" for order in orders)


def remember(cache: list[bytes], page: str) -> None:
    if len(cache) == PAGES:
        cache.clear()
    cache.append(page.encode())


def handle(cache: list[bytes]) -> None:
    remember(cache, render())


async def serve() -> None:
    cache: list[bytes] = []
    while True:
        handle(cache)
        await asyncio.sleep(random.uniform(0.002, 0.01))


async def main() -> None:
    await asyncio.gather(*(serve() for _ in range(WORKERS)))


asyncio.run(main())
