"""The plans for four real models' dimensions, on devices that exist only on paper."""

import tempfile
from pathlib import Path

from tabulate import tabulate

from benchmarks.hollow_models import MODELS, write_model, write_projector
from gateway.config.entry import ModelEntry
from gateway.engines.llamacpp.devices import devices_for
from gateway.engines.llamacpp.loading.planner import Gpu, make_plan
from gateway.engines.llamacpp.loading.survey import Survey, survey
from gateway.engines.memory import Memory
from gateway.weights.prepare import prepare_files

GIB = 2**30
HOST = Memory(28 * GIB, 32 * GIB)


def paper_gpu(gigabytes: int, *, is_metal: bool = False) -> Gpu:
    return Gpu(Memory(gigabytes * GIB, gigabytes * GIB), is_metal, is_metal)


def paper_survey(folder: Path, name: str, **keys: object) -> Survey:
    """The CPU's dry run, at a GPU's batch size, stands in for a GPU's."""
    model = MODELS[name]
    source = write_model(folder / f"{name}.gguf", model)
    if "rope.dimension_sections" in model.settings:
        keys["mmproj"] = str(write_projector(folder / f"mmproj-{name}.gguf", model))
    entry = ModelEntry.model_validate({"id": name, "source": str(source), **keys})
    files = prepare_files(entry, lambda _: None)
    return survey(entry, files, devices_for(entry, "cpu")[0], offloaded=True)


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name in MODELS:
            found = paper_survey(Path(folder), name)
            for size in (8, 16, 24):
                plan = make_plan(found.footprint, found.pools, [paper_gpu(size)], HOST)
                rows.append([name, f"{size} GiB", plan])
    print(tabulate(rows))


if __name__ == "__main__":
    main()
