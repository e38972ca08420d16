"""Scores texts: rulings and n-grams as a request is prepared, the encoder in micro-batches."""

import hashlib
from concurrent.futures import Future

from gateway.config.entry import ModelEntry
from gateway.engines.adapter import Adapter, ModelDetails, Occupancy
from gateway.engines.classifier.batches import Batches, Job, ScoreCache
from gateway.engines.classifier.cascade import BATCH_TOKENS
from gateway.engines.classifier.encoders.second_stage import Window
from gateway.engines.classifier.evidence import has_disguise
from gateway.engines.classifier.folder import ClassifierFolder
from gateway.engines.classifier.learning.learner import Learner
from gateway.engines.classifier.learning.rulings import Rulings
from gateway.engines.classifier.learning.saved_refit import SavedRefit
from gateway.engines.classifier.loading import (
    awaits_download,
    load_cascade,
    load_first_stage,
    load_second_stage,
)
from gateway.engines.classifier.passages import Passage, TextScore, passages, suspect
from gateway.engines.classifier.text import OVERLAP, WINDOW
from gateway.fairness.executor import FairExecutor, Slices, run_to_end
from gateway.neutral.events import Event, Scored, Taught
from gateway.neutral.requests import ClassifyRequest, TeachRequest
from gateway.progress import Report

PROCESS_BYTES, TORCH_BYTES, SENTENCE_ENCODER_BYTES = 70 * 10**6, 450 * 10**6, 250 * 10**6
QUICK_CHARACTERS = 4000  # a millisecond or two, which is not worth a handover to another thread
WINDOWS_A_SLICE = 32
CAPABILITIES = ("moderation", "learning")


class ClassifierAdapter(Adapter[ClassifyRequest | TeachRequest, Job]):
    @classmethod
    def backends(cls) -> list[str]:
        return ["cpu"]

    @classmethod
    def pull(cls, entry: ModelEntry, report: Report) -> None:
        load_cascade(entry, ClassifierFolder.find(entry, report, update=True), report)

    @classmethod
    def is_pulled(cls, entry: ModelEntry) -> bool:
        folder = ClassifierFolder.on_disk(entry)
        return folder is not None and not awaits_download(entry, folder)

    @classmethod
    def weight_sources(cls, entry: ModelEntry) -> list[ModelEntry]:
        folder = ClassifierFolder.on_disk(entry)
        if encoder := folder and folder.sentence_encoder:
            return [entry, entry.model_copy(update=encoder.model_dump())]
        return [entry]

    @classmethod
    def describe(cls, entry: ModelEntry, report: Report) -> ModelDetails:
        folder, memory = ClassifierFolder.find(entry, report), PROCESS_BYTES
        if "encoder" in (entry.stages or folder.stages):
            weights = sum(file.stat().st_size for file in folder.path.glob("*.safetensors"))
            fine_tuned = TORCH_BYTES + weights // 2  # int8 layers, and embeddings in float
            memory += SENTENCE_ENCODER_BYTES if folder.sentence_encoder else fine_tuned
        return ModelDetails(capabilities=CAPABILITIES, memory=memory)

    def __init__(self, entry: ModelEntry, backend: str, report: Report) -> None:
        folder = ClassifierFolder.find(entry, report)
        saved = SavedRefit(entry.id, entry.load_key)
        if awaits_download(entry, folder) and "ngrams" in (entry.stages or folder.stages):
            self._learner = Learner(load_first_stage(entry, folder), saved)
            self._learner.fetch_encoder(lambda: load_second_stage(entry, folder, lambda _: None))
        else:
            self._learner = Learner(load_cascade(entry, folder, report), saved)
        self._rulings = Rulings()
        self._remembered = ScoreCache()
        self._threads = FairExecutor("triage", threads=2, most_threads=(2, 1))
        self._batches = Batches()
        self._jobs: dict[str, Job] = {}

    def backend(self) -> str:
        return "cpu"

    def details(self) -> ModelDetails:
        cascade = self._learner.cascade
        settings = {
            "stages": cascade.stages,
            "learned_labels": len(self._rulings.labels),
            "refit": self._learner.refit,
            "float_layers": cascade.encoder.float_layers if cascade.encoder else None,
            "window_bytes": WINDOW if cascade.version else None,
            "window_overlap_bytes": OVERLAP if cascade.version else None,
            "microbatch": True,
            "max_batch": BATCH_TOKENS,  # a text has at least one token
            "max_batch_tokens": BATCH_TOKENS,
            "batch_wait_ms": 0,
        }
        return ModelDetails(offloaded_layers=0, capabilities=CAPABILITIES, settings=settings)

    def prepare(self, request: ClassifyRequest | TeachRequest) -> Job | Future[Job] | Taught:
        if isinstance(request, TeachRequest):  # the server sends one at a time
            self._rulings = self._rulings.taught(request)
            self._learner.learn([known.label for known in self._rulings.labels.values()])
            return Taught(request.id)
        job = Job(request.id, request.owner, self._learner.cascade)
        slices = self._triage_all(request.texts, job)
        if sum(map(len, request.texts)) + WINDOW * len(request.texts) > QUICK_CHARACTERS:
            return self._threads.submit_slices(request.owner, slices)
        return run_to_end(slices)

    def submit(self, job: Job) -> None:
        if job.unread:
            self._batches.add(job)
        self._jobs[job.request_id] = job

    def step(self) -> list[Event]:
        # What the n-grams settled does not wait for a batch.
        if not (done := self._take_done()):
            batch = self._batches.take()
            scores = self._learner.cascade.finish([window for window, _ in batch])
            for (_, text), score in zip(batch, scores, strict=True):
                text.score = max(text.score, score)
            done = self._take_done()
        return [self._scored(job) for job in done]

    def cancel(self, request_id: str) -> None:
        self._batches.discard(self._jobs.pop(request_id))

    def occupancy(self) -> Occupancy:
        return Occupancy(waiting=len(self._batches))

    def close(self) -> None:
        self._threads.close()

    def _triage_all(self, texts: list[str], job: Job) -> Slices[Job]:
        for text in texts:
            job.messages.append(pieces := passages(text, self._rulings))
            for passage in (each for piece in pieces for each in (piece, *piece.blocks)):
                if passage.unruled:
                    passage.result = yield from self._triage(passage.unruled, job)
                yield
        return job

    def _triage(self, text: str, job: Job) -> Slices[TextScore]:
        # By key, since a quick answer would tell one key what another has sent.
        key = hashlib.sha256(f"{job.owner[0]}:{text}".encode()).digest()
        if known := self._remembered.get(job.cascade, key):
            return known
        result = TextScore(0, ["ngrams"] if job.cascade.ngrams else [], key)
        job.scored.append(result)
        for count, outcome in enumerate(job.cascade.outcomes(text), 1):
            if isinstance(outcome, Window):
                job.unread.append((outcome, result))
                result.stages = job.cascade.stages
            else:
                result.score = max(result.score, outcome)
            if count % WINDOWS_A_SLICE == 0:
                yield
        if job.cascade.marks_disguises and has_disguise(text):
            result.stages = [*result.stages, "disguise"]
        return result

    def _take_done(self) -> list[Job]:
        done = [request_id for request_id, job in self._jobs.items() if not job.unread]
        return [self._jobs.pop(request_id) for request_id in done]

    def _scored(self, job: Job) -> Scored:
        if job.cascade is self._learner.cascade:
            self._remembered.put(job.cascade, job.scored)
        nothing = Passage("", "")
        top = [max(each, key=lambda piece: piece.score, default=nothing) for each in job.messages]
        return Scored(
            job.request_id,
            [piece.score for piece in top],
            [piece.stages for piece in top],
            list(map(suspect, job.messages)),
        )
