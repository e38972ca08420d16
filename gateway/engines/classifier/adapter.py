"""Scores texts: the n-grams as a request is prepared, the encoder in micro-batches."""

from dataclasses import dataclass

from gateway.config.entry import ModelEntry
from gateway.engines.adapter import Adapter, ModelDetails, Occupancy
from gateway.engines.classifier.cascade import BATCH_TOKENS, Cascade
from gateway.engines.classifier.folder import ClassifierFolder
from gateway.engines.classifier.text import OVERLAP, WINDOW
from gateway.errors import GatewayError
from gateway.neutral.events import Event, Scored
from gateway.neutral.requests import ClassifyRequest
from gateway.progress import Report
from gateway.scheduling.packing import Packer

MAX_QUEUED_WINDOWS = 4096  # for each caller: minutes of work. Below it, any one request is taken
PROCESS_BYTES, TORCH_BYTES = 70 * 10**6, 300 * 10**6


@dataclass(eq=False, slots=True)
class _Window:
    request_id: str
    text: int
    tokens: list[int]


@dataclass(slots=True)
class Job:
    request_id: str
    caller: str
    scores: list[float]
    unscored: dict[_Window, None]


class ClassifierAdapter(Adapter[ClassifyRequest, Job]):
    @classmethod
    def backends(cls) -> list[str]:
        return ["cpu"]

    @classmethod
    def pull(cls, entry: ModelEntry, report: Report) -> None:
        Cascade.load(entry, ClassifierFolder.locate(entry, report, offline=False), report)

    @classmethod
    def is_pulled(cls, entry: ModelEntry) -> bool:
        return ClassifierFolder.on_disk(entry) is not None

    @classmethod
    def describe(cls, entry: ModelEntry, report: Report) -> ModelDetails:
        folder, memory = ClassifierFolder.find(entry, report), PROCESS_BYTES
        if "encoder" in (entry.stages or folder.stages):
            weights = sum(file.stat().st_size for file in folder.path.glob("*.safetensors"))
            memory += TORCH_BYTES + weights // 2  # int8 layers, and embeddings in float
        return ModelDetails(capabilities=("moderation",), memory=memory)

    def __init__(self, entry: ModelEntry, backend: str, report: Report) -> None:
        self._cascade = Cascade.load(entry, ClassifierFolder.find(entry, report), report)
        self._packers: dict[str, Packer[_Window]] = {}
        """By caller, in the order of their turns."""
        self._jobs: dict[str, Job] = {}

    def backend(self) -> str:
        return "cpu"

    def details(self) -> ModelDetails:
        encoder = self._cascade.encoder
        settings = {
            "stages": self._cascade.stages,
            "float_layers": encoder.float_layers if encoder else None,
            "window_bytes": WINDOW,
            "window_overlap_bytes": OVERLAP,
            "microbatch": True,
            "max_batch": BATCH_TOKENS,  # a text has at least one token
            "max_batch_tokens": BATCH_TOKENS,
            "batch_wait_ms": 0,
        }
        return ModelDetails(offloaded_layers=0, capabilities=("moderation",), settings=settings)

    def prepare(self, request: ClassifyRequest) -> Job:
        job = Job(request.id, request.caller, [], {})
        for index, text in enumerate(request.texts):
            settled, unsure = self._cascade.triage(text)
            job.scores.append(settled)
            job.unscored |= {_Window(request.id, index, tokens): None for tokens in unsure}
        return job

    def submit(self, job: Job) -> None:
        packer = self._packers.setdefault(job.caller, Packer(BATCH_TOKENS))
        if job.unscored and len(packer) >= MAX_QUEUED_WINDOWS:
            message = f"The classifier already has {MAX_QUEUED_WINDOWS} pieces of text to score."
            raise GatewayError(message, status=429, code="queue_full", retry_after=5)
        self._jobs[job.request_id] = job
        for window in job.unscored:
            packer.add(window, len(window.tokens))

    def step(self) -> list[Event]:
        # What the n-grams settled does not wait for a batch.
        if not (done := self._take_done()) and self._cascade.encoder:
            caller = next(caller for caller, packer in self._packers.items() if len(packer))
            self._packers[caller] = self._packers.pop(caller)
            batch = self._packers[caller].take()
            scores = self._cascade.encoder.score([window.tokens for window in batch])
            for window, score in zip(batch, scores, strict=True):
                job = self._jobs[window.request_id]
                job.scores[window.text] = max(job.scores[window.text], score)
                del job.unscored[window]
            done = self._take_done()
        return [Scored(job.request_id, job.scores) for job in done]

    def cancel(self, request_id: str) -> None:
        job = self._jobs.pop(request_id)
        for window in job.unscored:
            self._packers[job.caller].discard(window)

    def occupancy(self) -> Occupancy:
        return Occupancy(waiting=sum(map(len, self._packers.values())))

    def _take_done(self) -> list[Job]:
        done = [request_id for request_id, job in self._jobs.items() if not job.unscored]
        return [self._jobs.pop(request_id) for request_id in done]
