"""What a profile has chosen. Only these endpoints change it, so that following a link never does."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from babelens.server import shapes
from babelens.server.replies import Reply
from babelens.server.schemas import Choices, Whose
from babelens.server.site import Served, Site

router = APIRouter(tags=["history"])


@router.get("/history", response_model=shapes.History)
async def read_history(site: Served, whose: Annotated[Whose, Query()]) -> Response:
    """A profile's choices, the latest first."""
    return await site.lanes.records.run(lambda: _choices(site, whose.profile))


@router.post("/history", response_model=shapes.History)
async def add_to_history(site: Served, whose: Annotated[Whose, Query()], given: Choices) -> Response:
    """Note that these items were chosen, or turned down. The first choice makes the profile."""

    def add() -> Reply:
        ids = (site.library.item(id, **site.filters()).id for id in [*given.like, *given.unlike])
        site.profiles.record(whose.profile, {id: id in given.like for id in ids})
        return _choices(site, whose.profile)

    return await site.lanes.histories.run(add)


@router.delete("/history", status_code=204)
async def erase_history(site: Served, whose: Annotated[Whose, Query()]) -> None:
    """Delete all that a profile has chosen."""
    await site.lanes.histories.run(lambda: site.profiles.erase(whose.profile))


@router.delete("/profiles", status_code=204)
async def erase_profiles(site: Served) -> None:
    """Erase every history that has been added to through this server. This needs the write token."""
    await site.lanes.histories.run(site.profiles.erase)


def _choices(site: Site, profile: str) -> Reply:
    choices = site.profiles.choices(profile)
    return Reply({"choices": [{"id": id, "liked": liked} for id, liked in choices.items()]})
