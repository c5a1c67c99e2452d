"""A check for connections whose `username` and `password` go together."""

from typing import Any

from plantline_engine.model.fields import fault


def login_is_whole(connection: Any) -> Any:
    """Use it as a model validator."""
    if (connection.username is None) != (connection.password is None):
        given = "password" if connection.password else "username"
        raise fault("a login needs both a username and a password", given)
    return connection
