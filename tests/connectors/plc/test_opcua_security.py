"""Trust and login."""

import asyncio
import re
import stat
from datetime import UTC, datetime

import pytest
import trustme
from cryptography import x509

from plantline_engine.connectors.opcua._security import _verify
from plantline_engine.connectors.opcua.connection import OpcUa
from plantline_engine.model import calls
from plantline_engine.sdk import Down
from tests.support.plant import problems
from tests.support.plc import connection, opcua, result
from tests.support.waiting import eventually


@pytest.fixture
def try_with(plant, node_opcua):
    async def error_of(security="sign_and_encrypt", **settings):
        text = opcua(node_opcua.opc_port, security=security, **settings)
        return (await plant.ask(calls.TryConnection(text))).error

    return error_of


async def test_a_server_is_refused_until_the_fingerprint_it_was_refused_with_is_trusted(
    plant, node_opcua, trust
):
    node_opcua.do("add", {"S": {"type": "Double", "value": 1.5}})
    sessions = node_opcua.do("sessions")
    plain = connection("opcua", url=f"opc.tcp://127.0.0.1:{node_opcua.opc_port}")
    error = (await plant.ask(calls.TryConnection(plain))).error
    assert "certificate is not trusted" in error
    assert set(node_opcua.do("sessions")) <= set(sessions)
    advice = re.search("set (trust: .*)", error)[1]
    assert advice == f"trust: {trust}"
    await plant.apply(plain + advice)
    assert (await result(plant, "opcua.read", "address: ns=2;s=S"))["value"] == 1.5
    key = plant.workspace.folder / "opcua/plantline.key"
    assert stat.S_IMODE(key.stat().st_mode) == 0o600


async def test_trust_by_file_and_the_wrong_trust(plant, try_with, certificate):
    (plant.workspace.folder / "press.der").write_bytes(certificate)
    (plant.workspace.folder / "notes.txt").write_text("the press")
    assert await try_with(trust="press.der") is None
    assert "not trusted" in await try_with(trust="sha256:" + "ab" * 32)
    assert "not a certificate" in await try_with(trust="notes.txt")
    assert "No such file" in await try_with(trust="nowhere.der")


async def test_each_mode_and_policy(try_with, trust, plant, asyncua_server):
    assert await try_with("sign", trust=trust, policy="Basic256Sha256") is None
    error = await try_with(trust=trust, policy="Aes128_Sha256_RsaOaep")
    assert "does not offer security sign_and_encrypt with Aes128_Sha256_RsaOaep" in error
    open_only = opcua(asyncua_server.port, security="sign_and_encrypt")
    assert (await plant.ask(calls.TryConnection(open_only))).error.endswith("only: none")


async def test_login(plant, try_with, trust, node_opcua):
    login = {"trust": trust, "username": "operator", "password": "${secret:pw}"}
    sessions = set(node_opcua.do("sessions"))
    await plant.ask(calls.SetSecret("pw", "open barley"))
    assert "the login was refused" in await try_with(**login)
    await plant.ask(calls.SetSecret("pw", "open sesame"))
    assert await try_with(**login) is None
    assert set(node_opcua.do("sessions")) <= sessions


def test_a_password_goes_to_no_unverified_server_by_default():
    login = {"username": "operator", "password": "${secret:pw}"}
    assert "insecure_login" in problems(opcua(4840, **login))[0]
    assert problems(opcua(4840, insecure_login=True, **login)) == []
    assert "not in the URL" in problems(connection("opcua", url="opc.tcp://me:pw@press"))[0]


def test_an_authority_vouches_only_for_the_named_host_while_the_certificate_is_valid(tmp_path):
    ours, other = trustme.CA(), trustme.CA()
    ours.cert_pem.write_to_path(tmp_path / "ca.pem")
    settings = OpcUa(name="press", url="opc.tcp://press.example", trust="ca.pem")

    def verify(issued):
        certificate = x509.load_pem_x509_certificate(issued.cert_chain_pems[0].bytes())
        _verify(certificate, settings, tmp_path)

    verify(ours.issue_cert("press.example"))
    with pytest.raises(Down, match=r"is for oven\.example, not for press\.example"):
        verify(ours.issue_cert("oven.example"))
    with pytest.raises(Down, match="expired"):
        verify(ours.issue_cert("press.example", not_after=datetime(2020, 1, 1, tzinfo=UTC)))
    with pytest.raises(Down, match="not trusted"):
        verify(other.issue_cert("press.example"))


async def test_the_channel_is_renewed_before_its_keys_expire(plant, node_opcua, trust):
    url = f"opc.tcp://127.0.0.1:{node_opcua.opc_port}"
    session = OpcUa(name="press", url=url, trust=trust).open(plant.engine)
    session.client.secure_channel_timeout = 4000
    async with session:
        channel = session.client.uaclient.protocol._connection
        first, holding = channel.security_token.TokenId, asyncio.create_task(session.until_lost())
        await eventually(lambda: channel.security_token.TokenId != first)
        assert await session.settings.browse(session, None)
        assert not holding.done()
        holding.cancel()
