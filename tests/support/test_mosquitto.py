import ssl

import pytest

from tests.support.mosquitto import Mosquitto, Peer
from tests.support.proxy import Proxy
from tests.support.servers import HarnessError
from tests.support.waiting import wait_for

each_version = pytest.mark.parametrize("version", ["3.1.1", "5"])


@each_version
def test_a_backlog_past_mosquittos_usual_bound_survives_a_restart(tmp_path, version):
    session = {"version": version, "persistent": True, "client_id": "reader"}
    with Mosquitto(tmp_path, persistence=True) as broker:
        broker.peer(**session).subscribe("line/#").close()
        broker.peer(version=version).publish_many(("line/1", n) for n in range(2500))
        broker.restart()
        assert [m.json() for m in broker.peer(**session).wait(2500)] == list(range(2500))


@each_version
def test_only_a_persistent_peer_comes_back_after_a_cut(tmp_path, version):
    with (
        Mosquitto(tmp_path) as broker,
        Proxy(broker.port) as link,
        Peer(link.port, version=version, persistent=True).subscribe("t") as stays,
        Peer(link.port, version=version) as leaves,
    ):
        link.cut()
        wait_for(lambda: not stays.connected and not leaves.connected)
        broker.peer().publish("t", "during")
        link.restore()
        stays.publish("t", b"after")
        assert [m.payload for m in stays.wait(2)] == [b"during", b"after"]
        with pytest.raises(ConnectionError, match="lost its link"):
            leaves.publish("t", "never")


@each_version
def test_login_over_tls(tmp_path, version):
    with Mosquitto(tmp_path / "a b", users={"press": "s3cret"}, tls=True) as broker:
        peer = broker.peer(version=version, login=("press", "s3cret"))
        peer.publish("t", {"on": True}, retain=True)
        [message] = peer.subscribe("t").wait(1)
        assert (message.json(), message.retain) == ({"on": True}, True)
        for login in (None, ("press", "wrong")):
            with pytest.raises(ConnectionRefusedError, match="Not authorized"):
                broker.peer(version=version, login=login)
        with pytest.raises(ssl.SSLCertVerificationError):
            Peer(broker.port, ca_file=Mosquitto(tmp_path / "other", tls=True).ca_file)


def test_an_acl_refuses_a_publish(tmp_path):
    with Mosquitto(tmp_path, acl="topic readwrite open/#\n") as broker:
        peer = broker.peer(version="5").subscribe("open/#")
        with pytest.raises(ConnectionRefusedError, match="closed/1: Not authorized"):
            peer.publish("closed/1", 1)
        peer.publish("open/1", 1, qos=0)
        assert peer.wait(1)[0].topic == "open/1"
        with pytest.raises(AssertionError, match=r"1 of 2 messages .*open/1"):
            peer.wait(2, timeout=0.01)


def test_a_failed_start_shows_the_log(tmp_path):
    with pytest.raises(HarnessError, match=r'(?s)exited with status.*variable "no_such"'):
        Mosquitto(tmp_path, settings={"no_such": 1}).start()
