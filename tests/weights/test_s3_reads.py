from contextlib import closing

from corral.basics.clock import Deadline
from corral.spec.settings.storage import StoreSettings
from corral.weights.stores.factory import open_store
from tests.standins.clock import VirtualClock
from tests.standins.web import Server


def test_an_object_whose_body_breaks_off_is_read_again():
    bodies = iter([b"wh", b"whole"])

    def handle(request):
        request.start(200, len(b"whole"))
        request.wfile.write(next(bodies))
        request.close_connection = True

    with closing(Server(handle)) as server:
        keys = {"access_key_id": "a-test-key", "secret_access_key": "a-test-secret"}
        settings = StoreSettings(url="s3://models", endpoint=server.url, addressing="path", **keys)
        assert open_store(settings, Deadline(600, clock=VirtualClock())).read("key") == b"whole"
