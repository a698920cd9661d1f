"""REST routes for workflows. Include them under `api/v1/`."""

from django.urls import path

from workflows.api.views import WorkflowViews

urlpatterns = [
    path("workflows/", WorkflowViews.as_view({"get": "list", "post": "create"})),
    path(
        "workflows/<int:id>/",
        WorkflowViews.as_view({"get": "retrieve", "patch": "partial_update", "delete": "destroy"}),
    ),
]
