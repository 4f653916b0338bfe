"""The endpoints that create, play and end a session. Playback follows WHEP."""

from dataclasses import asdict
from email.utils import quote
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from pydantic import BaseModel

from ft2tf.server.peer import get_ice_servers
from ft2tf.server.settings import ServerSettings
from ft2tf.server.viewers import RegistryParameter, Viewer, ViewerParameter

SDP, SDP_FRAGMENT = "application/sdp", "application/trickle-ice-sdpfrag"

router = APIRouter(tags=["playback"])


class IceServer(BaseModel):
    urls: str
    username: str | None
    credential: str | None


class NewSession(BaseModel):
    id: str
    ice_servers: list[IceServer]


class SessionStatus(BaseModel):
    connection_state: str
    is_speaking: bool


class SdpResponse(Response):
    media_type = SDP


async def read_sdp(request: Request) -> str:
    expected_type = SDP_FRAGMENT if request.method == "PATCH" else SDP
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != expected_type:
        raise HTTPException(415, f"Content-Type must be {expected_type}.")
    return (await request.body()).decode(errors="replace")


def describe_body(*media_types: str) -> dict[str, object]:
    """Return the OpenAPI description of a body that is not JSON."""
    content = {media_type: {"schema": {"type": "string", "format": "binary"}} for media_type in media_types}
    return {"requestBody": {"required": True, "content": content}}


SdpParameter = Annotated[str, Depends(read_sdp)]
BUSY: dict[int | str, dict[str, str]] = {503: {"description": "All sessions are in use"}}


@router.post("/whep", status_code=201, response_class=SdpResponse, responses=BUSY, openapi_extra=describe_body(SDP))
async def create_and_play_session(offer: SdpParameter, registry: RegistryParameter) -> Response:
    """Answer a WHEP offer with a new session, whose path is in the Location header."""
    viewer = await registry.create_viewer()
    return await play_session(offer, viewer, registry)


@router.post("/sessions", status_code=201, responses=BUSY)
async def create_session(registry: RegistryParameter, response: Response) -> NewSession:
    """Create a session before its player connects, so that another program knows its id."""
    viewer = await registry.create_viewer()
    response.headers["Location"] = _get_session_path(viewer)
    return NewSession(
        id=viewer.id, ice_servers=[IceServer(**asdict(each)) for each in get_ice_servers(registry.settings)]
    )


@router.post(
    "/sessions/{session_id}/whep", status_code=201, response_class=SdpResponse, openapi_extra=describe_body(SDP)
)
async def play_session(offer: SdpParameter, viewer: ViewerParameter, registry: RegistryParameter) -> Response:
    """Answer a WHEP offer with an existing session. An invalid offer ends the session."""
    if viewer.has_offer:
        raise HTTPException(409, "This session already has a player.")
    viewer.has_offer = True
    try:
        answer = await viewer.peer.answer_offer(offer)
    except BaseException:
        registry.free_viewer(viewer)
        raise
    return SdpResponse(answer, 201, {"Location": _get_session_path(viewer), **_get_link_header(registry.settings)})


@router.options("/whep", include_in_schema=False)
@router.options("/sessions/{session_id}/whep", include_in_schema=False)
async def describe_endpoint(registry: RegistryParameter) -> Response:
    return Response(headers={"Accept-Post": SDP, **_get_link_header(registry.settings)})


@router.patch("/sessions/{session_id}", status_code=204, openapi_extra=describe_body(SDP_FRAGMENT))
async def add_candidates(fragment: SdpParameter, viewer: ViewerParameter) -> None:
    """Add trickled ICE candidates. ICE restarts are not supported."""
    await viewer.peer.add_candidates(fragment)


@router.get("/sessions/{session_id}")
async def get_status(viewer: ViewerParameter) -> SessionStatus:
    return SessionStatus(connection_state=viewer.peer.connection.connectionState, is_speaking=viewer.is_speaking)


@router.delete("/sessions/{session_id}", response_class=Response)
async def delete_session(viewer: ViewerParameter, registry: RegistryParameter) -> None:
    registry.free_viewer(viewer)


def _get_session_path(viewer: Viewer) -> str:
    return f"/sessions/{viewer.id}"


def _get_link_header(settings: ServerSettings) -> dict[str, str]:
    links = [
        f'<{each.urls}>; rel="ice-server"'
        + (f'; username="{quote(each.username)}"; credential="{quote(each.credential or "")}"' if each.username else "")
        for each in get_ice_servers(settings)
    ]
    return {"Link": ", ".join(links)} if links else {}
