from base64 import b64decode
from hashlib import sha256

import pytest


@pytest.fixture
def certificate(node_opcua):
    return b64decode(node_opcua.do("certificate"))


@pytest.fixture
def trust(certificate):
    return f"sha256:{sha256(certificate).hexdigest()}"
