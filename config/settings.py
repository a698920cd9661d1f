"""The one settings module. The environment decides everything; see docs/configuration.md."""

import os
import socket
import warnings
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlparse

from django.core.exceptions import ImproperlyConfigured

from config import environment, home
from workflows.conf import Options
from workflows.db.postgresql.base import Connection

_env = environment.env

for _name in Options.__annotations__:
    globals()[f"THREADFOLD_{_name}"] = environment.value(f"THREADFOLD_{_name}", getattr(Options, _name))

_home = home.folder()
_url = urlparse(_env.str("THREADFOLD_URL", ""))

DEBUG = _env.bool("THREADFOLD_DEBUG", False)
SECRET_KEY = environment.text("THREADFOLD_SECRET_KEY") or home.secret_key()
ALLOWED_HOSTS = environment.value("THREADFOLD_ALLOWED_HOSTS", ["localhost", "127.0.0.1", "[::1]"])
if _url.hostname:
    ALLOWED_HOSTS.append(_url.hostname)
    CSRF_TRUSTED_ORIGINS = [f"{_url.scheme}://{_url.netloc}"]
if _url.scheme == "https":
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_REDIRECT_EXEMPT = [r"^healthz$", r"^metrics$"]

if environment.text("THREADFOLD_METRICS_TOKEN"):
    # Each process counts in a file named by its id, which is unique only on one host.
    _counts = os.environ.setdefault("PROMETHEUS_MULTIPROC_DIR", str(_home / "metrics" / socket.gethostname()))
    Path(_counts).mkdir(parents=True, exist_ok=True)

# Credentials are never allowed, so another origin's page needs a token and cannot use a login's cookie.
_origins = [origin.rstrip("/").lower() for origin in environment.value("THREADFOLD_CORS_ORIGINS", [])]
CORS_ALLOWED_ORIGINS = [origin for origin in _origins if origin != "*"]
CORS_ALLOW_ALL_ORIGINS = "*" in _origins
CORS_URLS_REGEX = r"^/api/"
CORS_ALLOW_HEADERS = [
    "authorization",
    "cache-control",
    "content-type",
    "idempotency-key",
    "last-event-id",
    "prefer",
    "x-api-key",
    "*",  # a project's `auth` may read a header of its own
]
CORS_EXPOSE_HEADERS = [
    "Content-Disposition",
    "Content-Location",
    "Location",
    "Retry-After",
    "X-Pagination-Next",
    "X-Pagination-Total",
    "X-Request-ID",
    "*",
]

_database = home.database_settings()
_postgres = "postgresql" in _database["ENGINE"]
if _postgres:
    _pool_size = environment.value("THREADFOLD_POOL_SIZE", 20)
    if _pool_size == 0:
        raise ImproperlyConfigured("THREADFOLD_POOL_SIZE is 0. Give 1 or more.")
    _database["ENGINE"] = "workflows.db.postgresql"
    _database["OPTIONS"] = {
        "pool": {
            "connection_class": Connection,
            "min_size": 1,
            "max_size": _pool_size,
            "timeout": 8,  # with the two seconds for checking a connection, a request waits for ten
            "reconnect_timeout": 10,  # or the pauses between its tries grow as long as the outage
        },
        "connect_timeout": 5,
        "keepalives_idle": 10,
        "tcp_user_timeout": 30_000,  # milliseconds
        "prepare_threshold": 2 if _env.bool("THREADFOLD_PREPARED_STATEMENTS", True) else None,
        **_database.get("OPTIONS", {}),
    }
    _database["DISABLE_SERVER_SIDE_CURSORS"] = True  # they do not survive PgBouncer
else:
    _database["OPTIONS"] = {
        "factory": home.PrivateSQLiteConnection,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON",
        # With the default, a transaction that reads and then writes fails with "database is locked".
        "transaction_mode": "IMMEDIATE",
        "timeout": 60,
    }
    _database["TEST"] = {"NAME": str(_home / "test.sqlite3")}  # a file, since savers run in threads
DATABASES = {"default": _database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "chat",
    "checkpoints",
    "workflows",
    "config.apps.AdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "axes",
    "corsheaders",
    "django_filters",
    "django_htmx",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "knox",
    "rest_framework",
    "waffle",
    *(["procrastinate.contrib.django"] if _postgres else []),
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "workflows.logs.log_requests",
    *(["corsheaders.middleware.CorsMiddleware"] if _origins else []),
    "workflows.middleware.content_policy.content_security_policy",
    "django.middleware.common.CommonMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
    "workflows.middleware.outage.OutageMiddleware",
]
ROOT_URLCONF = "config.urls"
ASGI_APPLICATION = "config.asgi.application"
DATA_UPLOAD_MAX_MEMORY_SIZE = environment.value("THREADFOLD_MAX_BODY_BYTES", Options.MAX_BODY_BYTES)
TIME_ZONE = _env.str("THREADFOLD_TIME_ZONE", "UTC")
USE_I18N = False

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [Path(__file__).resolve().parent.parent / "templates"],  # the wheel has them in `chat`
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True  # no collectstatic step
warnings.filterwarnings("ignore", "StreamingHttpResponse must consume synchronous")  # WhiteNoise's files

AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
CSRF_FAILURE_VIEW = "chat.pages.stale.csrf_failure"
LOGIN_REDIRECT_URL = "/"
LOGOUT_REDIRECT_URL = "/accounts/login/"
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_CLIENT_IP_CALLABLE = "workflows.middleware.client_address.client_address"
AXES_LOCKOUT_TEMPLATE = "registration/locked_out.html"
WAFFLE_ENABLE_ADMIN_PAGES = False  # `workflows` has its own, with a sentence on each flag

REST_FRAMEWORK = {"DEFAULT_SCHEMA_CLASS": "workflows.api.schema.Schema"}
SPECTACULAR_SETTINGS = {
    "TITLE": "Threadfold",
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "COMPONENT_SPLIT_REQUEST": True,
    "SERVE_INCLUDE_SCHEMA": False,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"validatorUrl": None},
    "ENUM_NAME_OVERRIDES": {
        "WorkflowStatus": "workflows.models.Workflow.Status",
        "RunStatus": "chat.models.Run.Status",
    },
}

_mail_url = urlparse(_env.str("EMAIL_URL", "") or "dummymail://")
if _mail_url.scheme == "smtps" and _mail_url.port != 587:  # django-environ would use STARTTLS on any port
    _mail_url = _mail_url._replace(scheme="smtp+ssl")
globals().update(_env.email_url_config(_mail_url))
DEFAULT_FROM_EMAIL = _env.str("DEFAULT_FROM_EMAIL", "threadfold@localhost")
EMAIL_TIMEOUT = 10

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"()": "workflows.logs.Formatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "threadfold": {"level": _env.str("THREADFOLD_LOG_LEVEL", "INFO").upper()},
        "django": {"handlers": [], "level": "ERROR"},
        "axes": {"level": "ERROR"},  # its warnings quote the name typed, which may be a password
        "strawberry.execution": {"level": "CRITICAL"},  # its errors quote the query
    },
}
