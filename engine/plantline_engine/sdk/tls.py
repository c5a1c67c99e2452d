"""TLS settings, the same for every connection type. The server is always verified."""

import ssl
from typing import Annotated

from pydantic import BeforeValidator

from plantline_engine.model.fields import Secret, Settings, switch
from plantline_engine.sdk.errors import Down
from plantline_engine.sdk.services import Host


class TlsSettings(Settings):
    ca_file: str | None = None
    """The certificate of the authority to trust, in place of the system's."""
    cert_file: str | None = None
    """Our own certificate, if the server asks for one."""
    key_file: str | None = None
    """Its key, if that is in a file of its own."""
    key_password: Secret | None = None
    """The key's password."""

    def context(self, host: Host) -> ssl.SSLContext:
        ca, cert, key = (
            f and host.folder / f for f in (self.ca_file, self.cert_file, self.key_file)
        )
        try:
            context = ssl.create_default_context(cafile=ca)
        except OSError as error:
            raise Down(f"cannot load {ca}: {error.strerror}") from None
        if cert:
            try:
                # With no password at all, OpenSSL would ask for one on the terminal.
                password = host.secret(self.key_password) if self.key_password else ""
                context.load_cert_chain(cert, key, password)
            except OSError as error:
                raise Down(f"cannot load {cert} with its key: {error.strerror}") from None
        return context


Tls = Annotated[
    TlsSettings | None, BeforeValidator(switch, json_schema_input_type=TlsSettings | bool | None)
]
"""`true`, or settings."""
