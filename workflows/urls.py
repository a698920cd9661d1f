"""REST routes for workflows and shares. Include them under `api/v1/`."""

from django.urls import path

from workflows.api.shares import ShareViews
from workflows.api.views import WorkflowViews

urlpatterns = [
    path(
        "workflows/", WorkflowViews.as_view({"get": "list", "post": "create", "delete": "destroy_matching"})
    ),
    path(
        "workflows/<int:id>/",
        WorkflowViews.as_view({"get": "retrieve", "patch": "partial_update", "delete": "destroy"}),
    ),
    path("shares/", ShareViews.as_view({"get": "list", "post": "create"})),
    path("shares/<int:id>/", ShareViews.as_view({"delete": "destroy"})),
]
