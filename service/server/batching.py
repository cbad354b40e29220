"""Answering requests to one model together. What goes wrong with one does not touch the others."""

from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

from ...inference.model import Model
from .context import Exchange, Reply

Results = list[Reply | Exception]
Answer = Callable[[Model, list[Any]], Results]


def answer_together(
    exchanges: Sequence[Exchange], read: Callable[[Exchange], Any], answer: Answer
) -> Results:
    """`answer` gets what `read` made of each request that it did not refuse."""
    model, start = exchanges[0].model, perf_counter()
    assert model is not None
    asked = [_attempt(read, exchange) for exchange in exchanges]
    parsed = perf_counter()
    readable = [own for own in asked if not isinstance(own, Exception)]
    replies = iter(_replies(model, answer, readable) if readable else ())
    observer, end = model.predictor.observer, perf_counter()
    shared = ("parsing", start, parsed), ("answering", parsed, end)
    for exchange in exchanges:
        exchange.stages = ("queue", start - exchange.queued_seconds, start), *shared
    observer.queued([exchange.queued_seconds for exchange in exchanges])
    observer.stage("parsing", parsed - start)
    observer.stage("answering", end - parsed)
    return [own if isinstance(own, Exception) else next(replies) for own in asked]


def _attempt(read: Callable[[Exchange], Any], exchange: Exchange) -> Any:
    try:
        return read(exchange)
    except Exception as error:
        return error


def _replies(model: Model, answer: Answer, asked: list[Any]) -> Results:
    try:
        return answer(model, asked)
    except Exception as error:
        if len(asked) == 1:
            return [error]
    # One bad row fails a whole tensor, and foreign weights can fail on one patient's row.
    return [reply for own in asked for reply in _replies(model, answer, [own])]


def only_reply(results: Results) -> Reply:
    (result,) = results
    if isinstance(result, Exception):
        raise result
    return result
