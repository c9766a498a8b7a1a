"""What a profile has chosen. Only these endpoints change it, so that following a link never does."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from babelens.server.replies import HistoryReply
from babelens.server.requests import Choices, ProfileName
from babelens.server.site import Served, Site

router = APIRouter(tags=["history"])


@router.get("/history", response_model=HistoryReply)
async def read_history(site: Served, asked: Annotated[ProfileName, Query()]) -> Response:
    """A profile's choices, the latest first."""
    return await site.pools.records.run(lambda: _choices(site, asked.profile))


@router.post("/history", response_model=HistoryReply)
async def add_to_history(site: Served, asked: Annotated[ProfileName, Query()], given: Choices) -> Response:
    """Note that these items were chosen, or turned down. The first choice makes the profile."""

    def add() -> Response:
        choices = {}
        for id in [*given.like, *given.unlike]:
            item = site.library.item(id, **site.filters())
            choices[item.id] = id in given.like
        site.profiles.history(asked.profile).forget(given.forget)
        site.profiles.record(asked.profile, choices)
        return _choices(site, asked.profile)

    return await site.pools.histories.run(add)


@router.delete("/history", status_code=204)
async def erase_history(site: Served, asked: Annotated[ProfileName, Query()]) -> None:
    """Delete all that a profile has chosen."""
    await site.pools.histories.run(lambda: site.profiles.erase(asked.profile))


@router.delete("/profiles", status_code=204)
async def erase_profiles(site: Served) -> None:
    """Erase every history that has been added to through this server. This needs the write token."""
    await site.pools.histories.run(site.profiles.erase)


def _choices(site: Site, profile: str) -> Response:
    choices = site.profiles.history(profile).choices()
    return HistoryReply.response({"choices": [{"id": id, "liked": liked} for id, liked in choices.items()]})
