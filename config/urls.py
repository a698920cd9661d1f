"""Every route of the product."""

from django.contrib import admin
from django.contrib.auth import views as auth
from django.urls import URLPattern, URLResolver, include, path, re_path
from django.views.decorators.http import require_safe
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView

import chat.urls
from chat.api import metrics
from workflows.api.base import no_such_route
from workflows.middleware.outage import healthz

_api: list[URLPattern | URLResolver] = [
    path("", include("workflows.urls")),
    path("", include("checkpoints.urls")),
    path("", include(chat.urls.api_urlpatterns)),
    path("schema/", require_safe(SpectacularAPIView.as_view(authentication_classes=[])), name="schema"),
    path(
        "docs/", require_safe(SpectacularSwaggerSplitView.as_view(authentication_classes=[])), name="api_docs"
    ),
    re_path("", no_such_route),
]
urlpatterns = [
    path("", include("chat.urls")),
    path("api/v1/", include(_api)),
    path("api/langgraph/", include("chat.sdk.urls")),
    path("accounts/login/", auth.LoginView.as_view(), name="login"),
    path("accounts/logout/", auth.LogoutView.as_view(), name="logout"),
    path(
        "accounts/password_change/",
        auth.PasswordChangeView.as_view(template_name="registration/password.html"),
        name="password_change",
    ),
    path(
        "accounts/password_change/done/",
        auth.PasswordChangeDoneView.as_view(template_name="registration/password.html"),
        name="password_change_done",
    ),
    path("admin/", admin.site.urls),
    path("healthz", healthz),
    path("metrics", metrics.scrape),
]
