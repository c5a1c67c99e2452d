"""Which servers are trusted, and who we are to them."""

import os
import socket
from datetime import UTC, datetime
from hashlib import sha1, sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from asyncua import ua
from asyncua.client.client import Client, _first_cert_from_chain
from asyncua.crypto import cert_gen, security_policies
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.serialization import Encoding, load_pem_private_key
from cryptography.x509.oid import ExtendedKeyUsageOID

from plantline_engine.connectors.opcua.connection import FINGERPRINT
from plantline_engine.sdk import Down, Host

if TYPE_CHECKING:
    from plantline_engine.connectors.opcua.connection import OpcUa

_POLICIES: dict[str, Any] = {
    "Aes256_Sha256_RsaPss": security_policies.SecurityPolicyAes256Sha256RsaPss,
    "Basic256Sha256": security_policies.SecurityPolicyBasic256Sha256,
    "Aes128_Sha256_RsaOaep": security_policies.SecurityPolicyAes128Sha256RsaOaep,
}
_MODES = {
    "none": ua.MessageSecurityMode.None_,
    "sign": ua.MessageSecurityMode.Sign,
    "sign_and_encrypt": ua.MessageSecurityMode.SignAndEncrypt,
}
OWN_CERTIFICATE, _OWN_KEY = "opcua/plantline.der", "opcua/plantline.key"
_YEARS = 20  # a new certificate would have to be trusted on every machine again


async def secure(client: Client, settings: "OpcUa", host: Host) -> None:
    """Choose an endpoint and verify its certificate. The channel then proves that it is its own."""
    endpoints = await client.connect_and_get_server_endpoints()
    offers = {(e.SecurityMode, str(e.SecurityPolicyUri).rpartition("#")[2]): e for e in endpoints}
    mode = _MODES[settings.security]
    wanted = (
        ["None"]
        if settings.security == "none"
        else [p for p in _POLICIES if settings.policy in (None, p)]
    )
    policy = next((one for one in wanted if (mode, one) in offers), None)
    if policy is None:
        names = {mode: name for name, mode in _MODES.items()}
        offered = ", ".join(f"{names.get(m)} ({p})".removesuffix(" (None)") for m, p in offers)
        asked = " with ".join(filter(None, [settings.security, settings.policy]))
        raise Down(f"{settings.url} does not offer security {asked}, only: {offered}")
    if policy == "None":
        return
    presented = _first_cert_from_chain(offers[mode, policy].ServerCertificate or b"")
    theirs = x509.load_der_x509_certificate(presented)
    _verify(theirs, settings, host.folder)
    cert_file, key_file = _own_files(settings, host.folder)
    ours = _certificates_in(cert_file)[0]
    password = host.secret(settings.key_password).encode() if settings.key_password else None
    try:
        key = load_pem_private_key(key_file.read_bytes(), password)
    except (OSError, ValueError, TypeError) as error:
        raise Down(f"cannot load the key {key_file}: {error}") from None
    if not (uris := _alternative_names(ours, x509.UniformResourceIdentifier)):
        raise Down(f"{cert_file} has no application URI among its alternative names")
    client.application_uri = uris[0]
    client.security_policy = _POLICIES[policy](theirs, ours, key, mode)
    client.uaclient.set_security(client.security_policy)


def _verify(certificate: x509.Certificate, settings: "OpcUa", folder: Path) -> None:
    der = certificate.public_bytes(Encoding.DER)
    fingerprint = FINGERPRINT + sha256(der).hexdigest()
    if fingerprint in settings.trust:
        return
    files = [folder / entry for entry in settings.trust if not entry.startswith(FINGERPRINT)]
    trusted = [one for file in files for one in _certificates_in(file)]
    if certificate in trusted:
        return
    why = "is not trusted"
    if issuer := next((one for one in trusted if _issued(one, certificate)), None):
        # An authority vouches for many servers, and only for a time.
        names = _alternative_names(certificate, x509.DNSName, x509.IPAddress)
        name, now = str(urlsplit(settings.url).hostname), datetime.now(UTC)
        if name not in map(str.lower, names):
            why = f"is for {', '.join(names) or 'no host'}, not for {name}"
        elif all(
            c.not_valid_before_utc <= now <= c.not_valid_after_utc for c in (certificate, issuer)
        ):
            return
        else:
            why = "or its issuer's is expired or not yet valid"
    raise Down(
        f"the server's certificate {why} ({certificate.subject.rfc4514_string()[:100]}, thumbprint "
        f"{sha1(der).hexdigest()}). If the server shows the same thumbprint, "
        f"set trust: {fingerprint}"
    )


def _issued(issuer: x509.Certificate, certificate: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
        limits = issuer.extensions.get_extension_for_class(x509.BasicConstraints).value
    except (ValueError, TypeError, InvalidSignature, x509.ExtensionNotFound):
        return False
    # Many servers' own certificates claim to be authorities. Trusting one trusts no other.
    return limits.ca and not _alternative_names(issuer, x509.UniformResourceIdentifier)


def _alternative_names(certificate: x509.Certificate, *kinds: type[x509.GeneralName]) -> list[str]:
    return [
        str(name.value)
        for extension in certificate.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value
        if isinstance(name, kinds)
    ]


def _certificates_in(file: Path) -> list[x509.Certificate]:
    try:
        data = file.read_bytes()
        if b"-----BEGIN" in data:
            return x509.load_pem_x509_certificates(data)
        return [x509.load_der_x509_certificate(data)]
    except OSError as error:
        raise Down(f"cannot read {file}: {error.strerror}") from None
    except ValueError:
        raise Down(f"{file} is not a certificate in DER or PEM") from None


def _own_files(settings: "OpcUa", folder: Path) -> tuple[Path, Path]:
    cert_file = folder / (settings.cert_file or OWN_CERTIFICATE)
    key_file = folder / (settings.key_file or _OWN_KEY)
    if not settings.cert_file and not cert_file.exists():
        key, name = cert_gen.generate_private_key(), socket.gethostname()
        certificate = cert_gen.generate_self_signed_app_certificate(
            key,
            f"Plantline on {name}"[:64],
            {},
            [x509.UniformResourceIdentifier(f"urn:{name}:plantline"), x509.DNSName(name)],
            [ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH],
            days=365 * _YEARS,
        )
        cert_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(key_file, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as out:
            out.write(cert_gen.dump_private_key_as_pem(key))
        cert_file.write_bytes(certificate.public_bytes(Encoding.DER))
    return cert_file, key_file
