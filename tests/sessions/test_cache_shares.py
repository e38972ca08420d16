import pytest
from pydantic import ValidationError

from gateway.config.settings import Config
from gateway.sessions.cache_shares import memory_share

GB = 10**9


def config(**settings):
    return Config.model_validate({"version": 1, "models": [{"id": "a", "source": "a"}], **settings})


@pytest.mark.parametrize(
    ("settings", "machine", "sharers", "expected"),
    [
        ({}, 16, 1, 2),
        ({}, 512, 2, 4),
        ({"memory_limit": "6GB"}, 64, 1, 1),
        ({"memory_limit": "5GB"}, 64, 1, 0),
        ({"cache_memory": "12GB"}, 16, 3, 4),
        ({"cache_memory": 0}, 16, 1, 0),
    ],
)
def test_each_model_gets_a_share(settings, machine, sharers, expected):
    share = memory_share(config(**settings), machine=machine * GB, models=5 * GB, sharers=sharers)
    assert share == expected * GB


def test_a_size_that_is_set_counts_in_the_limit():
    assert config(memory_limit="6GB", cache_memory="2GB").memory_for_models == 4 * GB
    with pytest.raises(ValidationError, match="leaves no room"):
        config(memory_limit="2GB", cache_memory="2GB")
    with pytest.raises(ValidationError, match="a size is written"):
        config(cache_disk="1,5GB")
