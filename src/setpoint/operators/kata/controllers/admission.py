"""The validating webhook, which refuses a second KataConfig. OLM registers it by this name and path."""

from setpoint import ApiError, Denied, Operator, Review, Scope
from setpoint.operators.kata.api import AnyKataConfig

DUPLICATE = "A KataConfig instance already exists, refusing to create a duplicate"


def add_to(operator: Operator) -> None:
    @operator.validate(
        AnyKataConfig,
        reads=[Scope(AnyKataConfig, cache=False)],
        operations=["CREATE"],  # so that updates and deletions work while the operator is down
        name="vkataconfig.kb.io",
        path="/validate-kataconfiguration-openshift-io-v1-kataconfig",
    )
    async def only_one(ctx: Review, new: AnyKataConfig, old: AnyKataConfig | None) -> None:
        try:
            others = await ctx.client.list(AnyKataConfig)  # a cache could miss one that has just been created
        except (ApiError, ConnectionError) as error:
            raise Denied(f"Failed to list the KataConfigs: {error}", code=403) from None
        if others:
            raise Denied(DUPLICATE, code=403)
