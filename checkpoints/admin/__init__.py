"""The inspector: why did the agent have this state?"""

from django.contrib import admin

from checkpoints.admin.headers import HeaderAdmin
from checkpoints.admin.rows import BlobAdmin, LegacyAdmin, WriteAdmin
from checkpoints.admin.workflows import WorkflowAdmin
from checkpoints.models import CheckpointBlob, CheckpointHeader, CheckpointWrite, LegacyCheckpoint
from workflows.models import Workflow

admin.site.register(Workflow, WorkflowAdmin)
admin.site.register(CheckpointHeader, HeaderAdmin)
admin.site.register(CheckpointBlob, BlobAdmin)
admin.site.register(LegacyCheckpoint, LegacyAdmin)
admin.site.register(CheckpointWrite, WriteAdmin)
