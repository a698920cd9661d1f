"""Where a person left a conversation."""

from django.conf import settings
from django.db import models

from workflows.models import Workflow


class Bookmark(models.Model):
    """The branch that a person last chose on the page. It holds until there is a newer checkpoint."""

    workflow = models.ForeignKey(Workflow, models.CASCADE, db_index=False)
    # NULL lets a process of the previous release insert during an upgrade. Nobody reads such a row.
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="+")
    head_ts = models.TextField()
    newest_ts = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workflow", "user"], name="one_bookmark_each")]
