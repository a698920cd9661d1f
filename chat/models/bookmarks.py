"""Where a person left a conversation."""

from django.db import models

from workflows.models import Workflow


class Bookmark(models.Model):
    """The branch last chosen on the page. It holds until the workflow gets a newer checkpoint."""

    workflow = models.OneToOneField(Workflow, models.CASCADE, primary_key=True)
    head_ts = models.TextField()
    newest_ts = models.TextField()
