"""The server's settings. Checking them loads no model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address

from ft2tf.errors import FT2TFError

MIN_API_KEY_LENGTH = 16
ORIGIN = re.compile(r"https?://[\w.:\[\]-]+")
ICE_SERVER = re.compile(
    r"stun:[\w.-]+(:\d{1,5})?|turn:[\w.-]+(:\d{1,5})?(\?transport=(udp|tcp))?|turns:[\w.-]+(:\d{1,5})?"
)


@dataclass(frozen=True)
class ServerSettings:
    host: str = "127.0.0.1"
    media_host: str | None = None  # by default `host`, or every address if there is an ICE server
    max_sessions: int = 4
    max_side: int = 720  # pixels
    api_key: str | None = field(default=None, repr=False)
    allowed_hosts: Sequence[str] = ()
    allowed_origins: Sequence[str] = ()
    ice_servers: Sequence[str] = ()
    turn_username: str | None = None
    turn_credential: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        is_loopback = parse_address(self.host).is_loopback
        parse_address(self.media_host or self.host, "--media-host")
        if self.max_sessions < 1:
            raise FT2TFError(f"--max-sessions must be at least 1, got {self.max_sessions}.")
        if self.max_side < 96:
            raise FT2TFError(f"--max-side must be at least 96, got {self.max_side}.")
        if self.api_key is None and (self.allowed_hosts or not is_loopback):
            cause = "--allow-host" if is_loopback else f"--host {self.host}"
            raise FT2TFError(f"{cause} admits other machines, so it needs an API key. Set FT2TF_API_KEY.")
        if self.api_key is not None and not re.fullmatch(f"[!-~]{{{MIN_API_KEY_LENGTH},}}", self.api_key):
            raise FT2TFError(f"The API key must have at least {MIN_API_KEY_LENGTH} ASCII characters, and no space.")
        for name in self.allowed_hosts:
            if not re.fullmatch(r"[\w.-]+", name):
                raise FT2TFError(f"--allow-host must be a name without a scheme or a port, got {name!r}.")
        for origin in self.allowed_origins:
            if not ORIGIN.fullmatch(origin):
                raise FT2TFError(f"--allow-origin must be like https://example.com, without a path, got {origin!r}.")
        for url in self.ice_servers:
            if not ICE_SERVER.fullmatch(url):
                raise FT2TFError(f"--ice-server must be like stun:HOST:PORT or turn:HOST:PORT, got {url!r}.")
            if url.startswith("turn") and not (self.turn_username and self.turn_credential):
                raise FT2TFError(f"--ice-server {url} needs FT2TF_TURN_USERNAME and FT2TF_TURN_CREDENTIAL.")

    @property
    def media_address(self) -> str | None:
        """The one address of the WebRTC sockets, or None for every address but loopback."""
        address = parse_address(self.media_host or ("0.0.0.0" if self.ice_servers else self.host))
        return None if address.is_unspecified else str(address)


def parse_address(host: str, argument: str = "--host") -> IPv4Address | IPv6Address:
    try:
        return ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        raise FT2TFError(f"{argument} must be an IP address, such as 127.0.0.1 or 0.0.0.0, got {host!r}.") from None
