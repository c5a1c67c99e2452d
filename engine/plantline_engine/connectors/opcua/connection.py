"""The connection to an OPC UA server."""

import re
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, field_validator, model_validator

from plantline_engine.connectors.opcua.tags import OpcUaTag
from plantline_engine.connectors.plc.connection import Controller
from plantline_engine.model.commissioning import Branch, Notation
from plantline_engine.sdk import Duration, Host, Json, Secret, between, fault

if TYPE_CHECKING:
    from plantline_engine.connectors.opcua._session import Memory, Session

FINGERPRINT = "sha256:"


def _trusted(entry: str) -> str:
    if not entry.lower().startswith(FINGERPRINT):
        return entry
    digits = re.sub("[: ]", "", entry.lower().removeprefix(FINGERPRINT))
    if not re.fullmatch("[0-9a-f]{64}", digits):
        raise ValueError(f"a fingerprint is {FINGERPRINT} and 64 hex digits")
    return FINGERPRINT + digits


class OpcUa(Controller):
    """An OPC UA server. All of a connection's nodes share one session.

    The link is signed and encrypted unless `security` says otherwise, and the server must be
    trusted. Test the connection: the error gives the fingerprint to put in `trust`.
    """

    type = "opcua"
    read_type = "opcua.read"
    tag_type = OpcUaTag
    tested_against = "real servers (node-opcua and asyncua)"
    example = """
        url: opc.tcp://10.0.0.10:4840
        trust: certificates/press.der
        username: plantline
        password: ${secret:press}
    """

    url: str
    """Like opc.tcp://10.0.0.10:4840."""
    security: Literal["sign_and_encrypt", "sign", "none"] = "sign_and_encrypt"
    """With `none`, anyone on the network can read and change what is sent."""
    policy: Literal["Aes256_Sha256_RsaPss", "Basic256Sha256", "Aes128_Sha256_RsaOaep"] | None = None
    """The algorithms; else the first of these that the server offers."""
    trust: Annotated[
        list[Annotated[str, AfterValidator(_trusted)]],
        BeforeValidator(
            lambda given: [given] if isinstance(given, str) else given,
            json_schema_input_type=str | list[str],
        ),
    ] = []  # noqa: RUF012
    """The server's `sha256:` fingerprint, or a file with its or its issuer's certificate."""
    username: str | None = None
    """The login; else anonymous."""
    password: Secret | None = None
    """Its password."""
    insecure_login: bool = False
    """Send the password even with `security: none`, to a server that has not proved who it is."""
    cert_file: str | None = None
    """Our own certificate; else one that is made for the workspace, in opcua/."""
    key_file: str | None = None
    """Its key, in PEM."""
    key_password: Secret | None = None
    """The key's password."""
    session_timeout: Annotated[Duration, between("10s", "1h")] = 120
    """How long the server is asked to keep collecting values for us while we are away."""

    @field_validator("url")
    @classmethod
    def _is_an_endpoint(cls, url: str) -> str:
        if "@" in url:
            raise ValueError("give the login as username and password, not in the URL")
        parts = urlsplit(url)
        if parts.scheme != "opc.tcp" or not parts.hostname or parts.port == 0:
            raise ValueError("must be like opc.tcp://10.0.0.10:4840")
        return url if parts.port else parts._replace(netloc=f"{parts.netloc}:4840").geturl()

    @model_validator(mode="after")
    def _security_adds_up(self) -> Self:
        if self.password and self.username is None:
            raise fault("a password needs a username", "password")
        if bool(self.cert_file) != bool(self.key_file):
            raise fault("cert_file and key_file go together")
        if self.security == "none":
            if self.password and not self.insecure_login:
                message = "with no security it could be stolen; remove that, or set insecure_login"
                raise fault(message, "password")
            for name in ("trust", "policy", "cert_file"):
                if getattr(self, name):
                    raise fault("has no effect with security: none; remove one of the two", name)
        return self

    @property
    def address(self) -> str:
        return self.url

    @cached_property
    def memory(self) -> "Memory":
        """It belongs to this version, so neither a test nor an edit can take the session over."""
        from plantline_engine.connectors.opcua._session import Memory

        return Memory()

    def open(self, host: Host) -> AbstractAsyncContextManager[Any]:
        from plantline_engine.connectors.opcua._session import Session

        return Session(self, host)

    def imported(self, settings: dict[str, Json], notation: Notation | None) -> dict[str, Json]:
        return settings | {"datatype": None}  # the server knows it

    async def browse(self, client: "Session", under: str | None) -> list[Branch]:
        from plantline_engine.connectors.opcua._browse import browse

        return await browse(client, under)
