from typing import Any

from django.contrib.auth import get_user_model
from django.contrib.auth.hashers import make_password
from django.core.management import CommandError, CommandParser

from workflows.management.base import ThreadfoldCommand, find_user
from workflows.tokens import MAX_DAYS, create_token


class Command(ThreadfoldCommand):
    help = "Print a new API token."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("user")
        parser.add_argument("--create", action="store_true", help="make the user if missing")
        parser.add_argument("--expires", type=float, metavar="DAYS", help="default: never")

    def handle(self, *, user: str, create: bool, expires: float | None, **options: Any) -> None:
        if expires is not None and not 0 < expires <= MAX_DAYS:
            raise CommandError(f"--expires must be more than 0 and at most {MAX_DAYS} days.")
        if create:
            users = get_user_model()
            name: dict[str, Any] = {users.USERNAME_FIELD: user}
            users._default_manager.get_or_create(**name, defaults={"password": make_password(None)})
        self.stdout.write(create_token(find_user(user), expires))
