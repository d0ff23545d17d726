"""tasks.py SCENE: tasks whose chains of awaits are known. It prints a line once they are under way."""

import asyncio
import os
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from typing import Any


async def query_db() -> None:
    await asyncio.Event().wait()


async def handle() -> None:
    await query_db()


async def compute() -> None:
    while True:
        end = time.monotonic() + 0.0005
        while time.monotonic() < end:
            pass
        await asyncio.sleep(0)


async def eight() -> None:
    await asyncio.gather(*(handle() for _ in range(6)), compute(), compute())


async def direct() -> None:
    await asyncio.create_task(handle())


async def nested() -> None:
    await asyncio.gather(asyncio.gather(asyncio.shield(handle())))


async def grouped() -> None:
    async with asyncio.TaskGroup() as group:
        group.create_task(handle())


async def waiting() -> None:
    await asyncio.wait([asyncio.create_task(handle())])


async def timed() -> None:
    await asyncio.wait_for(handle(), 600)


async def rows() -> AsyncIterator[None]:
    await handle()
    yield


async def streaming() -> None:
    async for _ in rows():
        pass


class Query:
    def __await__(self) -> Generator[Any, None, None]:
        yield from handle().__await__()


async def custom() -> None:
    await Query()


async def forking() -> None:
    """The child has copies of all tasks, and runs none."""
    await asyncio.sleep(0.01)
    read, write = os.pipe()
    if os.fork() == 0:
        os.close(write)
        os.read(read, 1)
        os._exit(0)


async def kinds() -> None:
    ways = [direct, nested, grouped, waiting, timed, streaming, custom, forking]
    await asyncio.gather(*(way() for way in ways))


async def main(scene: Callable[[], Awaitable[None]]) -> None:
    asyncio.get_running_loop().call_later(0.05, lambda: print(flush=True))
    await scene()


asyncio.run(main({"eight": eight, "kinds": kinds}[sys.argv[1]]))
