"""The client of the REST API that the manual's examples use."""

import os

import httpx


def _raise_on_refusal(response: httpx.Response) -> None:
    if response.is_error:
        raise RuntimeError(f"{response.status_code}: {response.read().decode()}")


api = httpx.Client(
    base_url=f"{os.environ['THREADFOLD_URL']}/api/v1/",
    headers={"Authorization": f"Bearer {os.environ['THREADFOLD_TOKEN']}"},
    event_hooks={"response": [_raise_on_refusal]},
    timeout=120,
)
