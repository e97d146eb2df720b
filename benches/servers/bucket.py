"""The tests' SeaweedFS server on loopback, behind a proxy that counts and delays requests."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "tests"))

from chatmedia import ObjectStore, Snapshot
from support.s3_proxy import Proxy
from support.s3_server import PROGRAM, S3Server

# The seconds by which the cases delay each request.
LATENCY = 0.03


@contextmanager
def s3_proxy(folder: Path) -> Iterator[Proxy]:
    """Meanwhile the `AWS_` variables name the server itself, and no other."""
    if not PROGRAM:
        sys.exit("This case needs SeaweedFS; put `weed` on the path, or name it in $WEED.")
    server = S3Server(folder)
    server.start()
    os.environ.update(server.environment)
    try:
        # A new SeaweedFS holds back its first conditional write for about 20 s.
        ObjectStore("s3://bucket/first").save(Snapshot(id="first", messages=[]))
        with closing(Proxy(server.endpoint)) as proxy:
            yield proxy
    finally:
        server.kill()
