from django.apps import AppConfig


class CheckpointsConfig(AppConfig):
    name = "checkpoints"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from checkpoints import savers  # noqa: F401
        from checkpoints.inspector import findable  # noqa: F401
        from checkpoints.packing import sequences  # noqa: F401
        from checkpoints.store import deletions  # noqa: F401
