"""The servers that are slow to start, and so are shared by a session's tests."""

import pytest
import trustme

from tests.support.servers import HOST, free_port, program


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """A folder with `ca.pem`, and `server.pem` with its key, for 127.0.0.1."""
    folder, authority = tmp_path_factory.mktemp("certificates"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    return folder


@pytest.fixture(scope="session")
def rabbitmq(tmp_path_factory, certificates):
    from benchmarks.harness.rabbitmq import RabbitMq

    program("rabbitmq-server")
    tls_port = free_port()
    settings = f"""
        max_message_size = {2**20}
        listeners.ssl.1 = {HOST}:{tls_port}
        ssl_options.certfile = {certificates}/server.pem
        ssl_options.keyfile = {certificates}/server.pem
    """
    with RabbitMq(tmp_path_factory.mktemp("rabbitmq"), settings) as server:
        server.tls_port = tls_port
        yield server


@pytest.fixture(scope="session")
def postgres(tmp_path_factory, certificates):
    from benchmarks.harness.databases import Postgres

    program("postgres")
    certificate = (certificates / "server.pem").read_bytes()
    with Postgres(tmp_path_factory.mktemp("postgres"), certificate) as server:
        yield server


@pytest.fixture(scope="session")
def mariadb(tmp_path_factory, certificates):
    from benchmarks.harness.databases import MariaDb

    program("mariadbd")
    certificate = (certificates / "server.pem").read_bytes()
    with MariaDb(tmp_path_factory.mktemp("mariadb"), certificate) as server:
        yield server
