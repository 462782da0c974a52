"""Counts Secrets by their labels, through a model that has only metadata."""

from setpoint import Context, Operator, Resource


class SecretMetadata(Resource, api_version="v1", kind="Secret", external=True):
    pass


operator = Operator("secret-labels")


@operator.singleton(reads=[SecretMetadata])
async def count(ctx: Context) -> None:
    print(len(ctx.list(SecretMetadata, labels={"app": "shop"})), flush=True)
