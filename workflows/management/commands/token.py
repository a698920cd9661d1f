from typing import Any

from django.contrib.auth import get_user_model
from django.contrib.auth.hashers import make_password
from django.core.management import CommandError, CommandParser

from workflows.limits import check_name
from workflows.management.base import ThreadfoldCommand, find_user
from workflows.models import TokenDetails
from workflows.tokens import MAX_DAYS, create_token


class Command(ThreadfoldCommand):
    help = "Print a new API token."
    sets_up_empty_database = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("user")
        parser.add_argument("--create", action="store_true", help="make the user if missing")
        parser.add_argument("--expires", type=float, metavar="DAYS", help="default: never")
        parser.add_argument("--name", default="", help="what it is for, as the Tokens page shows it")

    def handle(self, *, user: str, create: bool, expires: float | None, name: str, **options: Any) -> None:
        if expires is not None and not 0 < expires <= MAX_DAYS:
            raise CommandError(f"--expires must be more than 0 and at most {MAX_DAYS} days.")
        check_name("--name", name, TokenDetails.LONGEST_NAME)
        if create:
            users = get_user_model()
            lookup: dict[str, Any] = {users.USERNAME_FIELD: user}
            users._default_manager.get_or_create(**lookup, defaults={"password": make_password(None)})
        self.stdout.write(create_token(find_user(user), expires, name))
