"""A bearer token `pass-NAME` is the user NAME. A guest may not delete."""

from langgraph_sdk import Auth

auth = Auth()


@auth.authenticate
async def authenticate(authorization):
    if not (authorization or "").startswith("Bearer pass-"):
        raise Auth.exceptions.HTTPException(401, "Show your pass.")
    name = authorization.removeprefix("Bearer pass-")
    return {"identity": name, "permissions": [] if name == "guest" else ["delete"], "jwt": "jwt-very-secret"}


@auth.on
async def only_the_owner(ctx, value):
    value.setdefault("metadata", {})["owner"] = ctx.user.identity
    return {"owner": ctx.user.identity}


@auth.on.threads.create_run
async def no_filter(ctx, value):
    value["metadata"]["checked"] = True


@auth.on.threads.delete
async def may_delete(ctx, value):
    return "delete" in ctx.permissions


@auth.on.store
async def own_namespace(ctx, value):
    assert value["namespace"] != ("locked",), "That namespace is locked."
    value["namespace"] = (ctx.user.identity, *(value["namespace"] or ()))
