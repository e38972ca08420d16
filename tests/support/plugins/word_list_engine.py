"""A classifier from another package. It scores the words that its `options` list."""

import gateway

TRAITS = gateway.EngineTraits(task="classify", keys=("options",), default_backends=("cpu",))


class WordList(gateway.Adapter):
    @classmethod
    def backends(cls):
        return ["cpu"]

    def __init__(self, entry, backend, report):
        self._options = entry.options

    def backend(self):
        return "cpu"

    def details(self):
        return gateway.ModelDetails(capabilities=("moderation",), settings=self._options)

    def prepare(self, request):
        words = self._options["words"]
        scores = [float(any(word in text for word in words)) for text in request.texts]
        return gateway.Scored(request.id, scores)

    def submit(self, job):
        raise AssertionError("every request is answered as it is prepared")

    def step(self):
        return []

    def cancel(self, request_id):
        pass

    def occupancy(self):
        return gateway.Occupancy()
