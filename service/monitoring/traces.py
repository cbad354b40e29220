"""OpenTelemetry spans for a request and its stages, where the standard variables ask for them."""

import logging
import os
import time
from collections.abc import Iterable, Mapping
from typing import Any

logger = logging.getLogger("acsrisk")

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
# A name, and when it began and ended by `perf_counter`.
Stage = tuple[str, float, float]


class Tracer:
    """Spans are made once a request is over, from its times. They hold no patient's value."""

    def __init__(self) -> None:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        is_named = "OTEL_SERVICE_NAME" in os.environ or "service.name=" in os.environ.get(
            "OTEL_RESOURCE_ATTRIBUTES", ""
        )
        provider = TracerProvider(
            resource=Resource.create({} if is_named else {"service.name": "acsrisk"})
        )
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = provider.get_tracer("acsrisk")

    def record(
        self,
        whole: Stage,
        stages: Iterable[Stage],
        traceparent: str,
        attributes: Mapping[str, Any],
        failed: bool,
    ) -> None:
        from opentelemetry import trace
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        epoch = time.time_ns() - time.perf_counter_ns()

        def at(moment: float) -> int:
            return epoch + int(moment * 1e9)

        name, start, end = whole
        caller = TraceContextTextMapPropagator().extract({"traceparent": traceparent})
        stated = {key: value for key, value in attributes.items() if value is not None}
        span = self._tracer.start_span(
            name, caller, trace.SpanKind.SERVER, stated, start_time=at(start)
        )
        if span.is_recording():
            within = trace.set_span_in_context(span)
            for stage, began, ended in stages:
                self._tracer.start_span(stage, within, start_time=at(began)).end(at(ended))
        if failed:
            span.set_status(trace.StatusCode.ERROR)
        span.end(at(end))


def tracer_if_asked_for() -> Tracer | None:
    variables = os.environ
    implied = "otlp" if any(map(variables.get, _ENDPOINTS)) else "none"
    exporter = variables.get("OTEL_TRACES_EXPORTER") or implied
    if exporter == "none" or variables.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    protocol = variables.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or variables.get(
        "OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf"
    )
    if (exporter, protocol) != ("otlp", "http/protobuf"):
        logger.warning("No traces are sent: the only exporter is otlp, over http/protobuf.")
        return None
    try:
        return Tracer()
    except ModuleNotFoundError:
        logger.warning("No traces are sent: install acsrisk with its otel extra.")
        return None
