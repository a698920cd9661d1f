"""The routes of `chat`: `api_urlpatterns` go under `api/v1/`, and `urlpatterns` at the root."""

from django.urls import URLPattern, URLResolver, include, path

from chat.api.attachments import AttachmentViews
from chat.api.erasing import BranchViews
from chat.api.graphql import GraphQLViews
from chat.api.search import SearchViews
from chat.api.turns import EventViews, TurnViews
from chat.pages import (
    account,
    actions,
    comparing,
    conversation,
    deleting,
    erasing,
    exploring,
    importing,
    listing,
    search,
    selection,
    shares,
)

_workflow_api = [
    path("messages/", TurnViews.as_view({"get": "messages", "post": "send"})),
    path("branches/", BranchViews.as_view({"get": "branches", "delete": "delete_branch"})),
    path("tree/", TurnViews.as_view({"get": "tree"})),
    path("search/", SearchViews.as_view({"get": "search"})),
    path("export/", TurnViews.as_view({"get": "export"}), name="export"),
    path(
        "attachments/<str:key>/<str:name>/", AttachmentViews.as_view({"get": "attachment"}), name="attachment"
    ),
    path("state/", TurnViews.as_view({"post": "edit_state"})),
    path("events/", EventViews.as_view({"get": "events"}), name="events"),
    path("runs/<uuid:run_id>/", TurnViews.as_view({"get": "run"})),
    path("runs/<uuid:run_id>/cancel/", TurnViews.as_view({"post": "cancel"})),
    path("runs/<uuid:run_id>/retry/", TurnViews.as_view({"post": "retry"})),
]
api_urlpatterns = [path("workflows/<int:id>/", include(_workflow_api))]

_workflow_pages: list[URLPattern | URLResolver] = [
    path("", conversation.show, name="conversation"),
    path("send/", actions.send, name="send"),
    path("answer/", actions.answer, name="answer"),
    path("copy/", actions.continue_copy, name="copy"),
    path("runs/<uuid:run_id>/stop/", actions.stop, name="stop"),
    path("runs/<uuid:run_id>/retry/", actions.retry, name="retry"),
    path("settings/", actions.change_settings, name="settings"),
    path("delete/", deleting.delete, name="delete"),
    path("branches/delete/", erasing.delete, name="delete_branch"),
    path("steps/", include("chat.pages.steps.urls")),
    path("format/", exploring.format_reply, name="format_reply"),
    path("failure/", listing.failure, name="failure"),
    path("tree/", exploring.tree, name="tree"),
    path("search/", search.search, name="search"),
    path("search/best/", search.open_best, name="found"),
    path("search/passage/", search.passage, name="passage"),
    path("shares/", shares.of_workflow, name="shares"),
    path("compare/", comparing.compare, name="compare"),
    path("download/", exploring.download, name="download"),
    path("export/", exploring.export, name="download_tree"),
]
urlpatterns = [
    path("", listing.show, name="workflows"),
    path("workflows/new/", listing.create, name="new"),
    path("workflows/delete/", selection.delete, name="delete_selection"),
    path("workflows/<int:id>/", include(_workflow_pages)),
    path("imports/", importing.upload, name="imports"),
    path("imports/<int:upload_id>/", importing.show, name="import"),
    path("accounts/", account.show, name="account"),
    path("accounts/shares/<int:share_id>/end/", shares.end, name="end_share"),
    path("accounts/tokens/", account.tokens, name="tokens"),
    path("accounts/tokens/revoke/", account.revoke, name="revoke"),
    path("api/graphql", GraphQLViews.as_view({"post": "execute"})),
]
