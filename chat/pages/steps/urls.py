"""The routes under `workflows/{id}/steps/`."""

from django.urls import path

from chat.pages.steps import editing, parts, view

urlpatterns = [
    path("", view.show, name="steps"),
    path("value/", parts.value, name="step_value"),
    path("messages/", parts.messages, name="step_messages"),
    path("versions/", parts.versions, name="file_versions"),
    path("edit/", editing.edit, name="edit_state"),
]
