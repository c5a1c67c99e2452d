import select
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from tests.support.proxy import Proxy
from tests.support.servers import HOST, answers, free_port


@pytest.fixture
def listener():
    with socket.create_server((HOST, free_port())) as listener:
        listener.settimeout(20)
        yield listener


@pytest.fixture
def proxy(listener):
    with Proxy(listener.getsockname()[1]) as proxy:
        yield proxy


@pytest.fixture
def connect(listener, proxy):
    """Opens a connection through the proxy, and gives its client's and its server's end."""
    with ExitStack() as ends:

        def connect():
            client = ends.enter_context(dial(proxy))
            server = ends.enter_context(listener.accept()[0])
            server.settimeout(20)
            return client, server

        yield connect


def dial(proxy):
    return socket.create_connection((HOST, proxy.port), timeout=20)


def rest(end):
    """All that arrives until the connection ends."""
    data = bytearray()
    with suppress(ConnectionResetError):
        while chunk := end.recv(1 << 16):
            data += chunk
    return data


def silent(*ends):
    return not select.select(ends, [], [], 0.1)[0]


def test_a_large_request_and_a_reply_after_its_end_arrive_whole(connect):
    client, server = connect()
    request = bytes(range(256)) * 40_000
    with ThreadPoolExecutor() as pool:
        received = pool.submit(rest, server)
        client.sendall(request)
        client.shutdown(socket.SHUT_WR)
        assert received.result() == request
    server.sendall(b"reply")
    server.close()
    assert rest(client) == b"reply"


def test_cut_closes_every_connection_and_refuses_new_ones(proxy, connect):
    ends = [*connect(), *connect()]
    proxy.cut()
    assert [rest(end) for end in ends] == [b""] * 4
    assert not answers(proxy.port)


def test_restore_after_a_cut_listens_on_the_same_port(proxy, connect):
    connect()
    proxy.cut()
    proxy.restore()
    client, server = connect()
    client.sendall(b"back")
    assert server.recv(10) == b"back"


def test_hang_holds_both_directions_until_restored(proxy, connect):
    client, server = connect()
    proxy.hang()
    client.sendall(b"up")
    server.sendall(b"down")
    assert silent(client, server)
    proxy.restore()
    assert (server.recv(10), client.recv(10)) == (b"up", b"down")


def test_hang_hides_a_close(proxy, connect):
    client, server = connect()
    proxy.hang()
    server.close()
    assert silent(client)
    proxy.restore()
    assert rest(client) == b""


def test_a_connection_made_during_a_hang_reaches_the_server_afterwards(proxy, listener):
    proxy.hang()
    with dial(proxy) as client:
        client.sendall(b"early")
        assert silent(client, listener)
        proxy.restore()
        with listener.accept()[0] as server:
            assert server.recv(10) == b"early"


def test_cut_loses_what_a_hang_held(proxy, connect):
    client, server = connect()
    proxy.hang()
    client.sendall(b"lost")
    proxy.cut()
    assert rest(server) == b""


def test_cut_ends_a_link_whose_server_has_stopped_reading(proxy, connect):
    client, _ = connect()
    client.settimeout(0.2)
    with pytest.raises(TimeoutError):
        client.sendall(bytes(64 << 20))
    proxy.cut()
    client.settimeout(20)
    assert rest(client) == b""


def test_a_client_is_dropped_when_the_server_is_down():
    with Proxy(free_port()) as proxy, dial(proxy) as client:
        assert rest(client) == b""
