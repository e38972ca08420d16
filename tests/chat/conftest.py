from contextlib import closing

import pytest

from gateway.engines.llamacpp.model import LlamaModel
from gateway.engines.llamacpp.vocabulary import LlamaVocabulary


@pytest.fixture(scope="session")
def vocabulary(tiny_gguf):
    with closing(LlamaModel(tiny_gguf, [], None, lambda _: None)) as model:
        yield LlamaVocabulary(model)
