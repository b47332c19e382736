"""Find the GGUF file that a model spec names, downloading and converting a demo model on first use."""

import shutil
import sys
from pathlib import Path

from planner_agent.errors import SetupError

PUBLISHER = "HuggingFaceTB"
# spec: (repository, revision, size of the download, files of weights)
DEMO_MODELS = {
    "": (
        "SmolLM3-3B",
        "fcdab600285a1a9288ed2b08a38e2499bb9cca79",
        "6.2 GB",
        ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"],
    ),
    "360m": ("SmolLM2-360M-Instruct", "a10cc1512eabd3dde888204e902eca88bddb4951", "0.7 GB", ["model.safetensors"]),
}


def gguf_file(spec: str) -> Path:
    if spec.lower() in DEMO_MODELS:
        return _demo_model(*DEMO_MODELS[spec.lower()])
    path = Path(spec).expanduser()
    if not path.is_file():
        raise SetupError(f"There is no model file at {path}. Use local, local:360m or local:PATH.gguf.")
    return path.resolve()


def _demo_model(name: str, revision: str, size: str, shards: list[str]) -> Path:
    import httpx2
    from filelock import FileLock
    from huggingface_hub import cached_assets_path, hf_hub_download

    from planner_agent.local.convert import SETTINGS, convert

    try:
        target = cached_assets_path("planner-agent", PUBLISHER, name) / f"{name}-Q8_0.gguf"
        if target.exists():
            return target
        with FileLock(target.with_suffix(".lock")):
            if not target.exists():  # another process may have made it meanwhile
                print(f"Downloading {name}, a small demo model ({size}, once).", file=sys.stderr)
                work = target.with_name("download")
                for file in [*SETTINGS, *shards]:
                    hf_hub_download(f"{PUBLISHER}/{name}", file, revision=revision, local_dir=work)
                convert(work, work / target.name)
                (work / target.name).replace(target)
                shutil.rmtree(work)
    except (OSError, httpx2.HTTPError) as error:
        raise SetupError(
            f"Could not fetch {PUBLISHER}/{name} from Hugging Face; without it, use local:PATH.gguf. {error}"
        ) from error
    return target
