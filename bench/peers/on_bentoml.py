"""A BentoML service."""

import bentoml
from stock import SETTINGS, Stock

BATCHING = {"batchable": True, "max_batch_size": 32} if SETTINGS["batched"] else {}


@bentoml.service(
    workers=1,
    metrics={"enabled": False},
    logging={"access": {"enabled": False}},
    traffic={"timeout": 600},
)
class Service:
    def __init__(self) -> None:
        self._stock = Stock()

    # Coroutines, which spare each request a hop to a thread.
    @bentoml.api(**BATCHING)
    async def risks(self, rows: list[list[float]]) -> list[list[float]]:
        return self._stock.risks(rows).tolist()

    @bentoml.api
    async def screen(self, rows: list[list[float]]) -> list[list[float]]:
        return self._stock.screen(rows).tolist()
