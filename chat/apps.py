from django.apps import AppConfig

from workflows import conf


class ChatConfig(AppConfig):
    name = "chat"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from chat import receivers  # noqa: F401
        from chat.engine import project
        from chat.search import texts  # noqa: F401

        conf.project_graph_names = project.graph_names
