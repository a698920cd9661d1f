"""`/metrics`, for Prometheus: what the processes have counted, and what the database holds."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from django.db.models import Count
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.http import require_safe
from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from chat.models import Run
from checkpoints.inspector.sizes import database_size
from threadfold.errors import ThreadfoldError
from workflows import metrics
from workflows.conf import options
from workflows.db import connections
from workflows.refusals import error_body, error_headers
from workflows.tokens import BadToken

# Prometheus gives a scrape 10 s by default, which is less than we wait for a database that is away.
_SECONDS_FOR_DATABASE = 5
_database_thread = ThreadPoolExecutor(1, "threadfold-metrics")


@require_safe
def scrape(request: HttpRequest) -> HttpResponse:
    if not (token := options.METRICS_TOKEN.strip()):
        raise Http404
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not constant_time_compare(given, token):
        error = BadToken("Send THREADFOLD_METRICS_TOKEN as a bearer token.")
        return JsonResponse(error_body(error), status=error.status, headers=error_headers(error))
    return HttpResponse(generate_latest(_AllMetrics()), CONTENT_TYPE_PLAIN_0_0_4)


class _AllMetrics:
    def collect(self) -> Iterator[Metric]:
        yield from metrics.collect()
        reading = _database_thread.submit(_database_metrics)
        try:
            stored = reading.result(_SECONDS_FOR_DATABASE)
        except (ThreadfoldError, TimeoutError):  # the other figures matter most at such a time
            reading.cancel()
            stored = []
        yield GaugeMetricFamily(
            "threadfold_database_up", "Whether the database answered.", 1 if stored else 0
        )
        yield from stored


@connections.with_db_connection
def _database_metrics() -> list[Metric]:
    counts = dict(Run.objects.values_list("status").annotate(Count("pk")))
    runs = GaugeMetricFamily("threadfold_runs", "Runs that are stored.", labels=["status"])
    for status in Run.Status.values:
        runs.add_metric([status], counts.get(status, 0))
    return [
        runs,
        GaugeMetricFamily("threadfold_queue_depth", "Runs that wait to start.", counts.get("queued", 0)),
        GaugeMetricFamily("threadfold_stored_bytes", "Bytes in use, indexes included.", database_size()),
    ]
