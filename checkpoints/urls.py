"""REST routes for checkpoints, steps, the trace and `RemoteSaver`. Include them under `api/v1/`."""

from django.urls import path

from checkpoints.api.checkpoints import CheckpointViews
from checkpoints.api.saver import SaverViews
from checkpoints.api.steps import StepViews
from checkpoints.api.trace import TraceViews

urlpatterns = [
    path("workflows/<int:id>/checkpoints/", CheckpointViews.as_view({"get": "list", "post": "create"})),
    path("workflows/<int:id>/checkpoints/by_thread_ts/", CheckpointViews.as_view({"get": "by_thread_ts"})),
    path("workflows/<int:id>/checkpoint_writes_batch/", CheckpointViews.as_view({"post": "create_writes"})),
    path("workflows/<int:id>/trace/", TraceViews.as_view({"get": "retrieve"})),
    path("workflows/<int:id>/steps/", StepViews.as_view({"get": "list"})),
    path("workflows/<int:id>/steps/by_thread_ts/", StepViews.as_view({"get": "by_thread_ts"})),
    path("saver/<slug:operation>/", SaverViews.as_view({"post": "call"})),
]
