import pytest

from gateway import GatewayError
from gateway.neutral.caller import Caller
from gateway.sessions.mailboxes import Admission


def test_heavy_users_fill_the_queue_for_themselves_alone():
    admission, heavy, light = Admission(), Caller("key", "heavy"), Caller("key", "light")
    admission.enter(heavy, 512, max_queue=512)
    for caller, cost in [(heavy, 1), (light, 17)]:
        with pytest.raises(GatewayError, match="queue is full"):
            admission.enter(caller, cost, max_queue=512)
    admission.enter(light, 16, max_queue=512)
    admission.enter(Caller("other key"), 9999, max_queue=512)
    admission.leave(heavy, 512)
    admission.enter(light, 496, max_queue=512)


def test_new_names_do_not_make_the_queue_endless():
    admission = Admission()
    for user in range(5):
        admission.enter(Caller("key", str(user)), 1, max_queue=4)
    with pytest.raises(GatewayError, match="queue is full"):
        admission.enter(Caller("key", "one more"), 1, max_queue=4)
