"""Find the GGUF file that a model spec names, downloading and converting a demo model on first use."""

import shutil
import sys
from pathlib import Path

from planner_agent.errors import SetupError

PUBLISHER = "HuggingFaceTB"
# spec: (repository, revision, size of the download)
DEMO_MODELS = {
    "": ("SmolLM2-1.7B-Instruct", "31b70e2e869a7173562077fd711b654946d38674", "3.4 GB"),
    "360m": ("SmolLM2-360M-Instruct", "a10cc1512eabd3dde888204e902eca88bddb4951", "0.7 GB"),
}


def gguf_file(spec: str) -> Path:
    if spec.lower() in DEMO_MODELS:
        return _demo_model(*DEMO_MODELS[spec.lower()])
    path = Path(spec).expanduser()
    if not path.is_file():
        raise SetupError(f"There is no model file at {path}. Use local, local:360m or local:PATH.gguf.")
    return path.resolve()


def _demo_model(name: str, revision: str, size: str) -> Path:
    import httpx2
    from filelock import FileLock
    from huggingface_hub import cached_assets_path, hf_hub_download

    from planner_agent.local.convert import SOURCES, convert

    try:
        target = cached_assets_path("planner-agent", PUBLISHER, name) / f"{name}-Q8_0.gguf"
        if target.exists():
            return target
        with FileLock(target.with_suffix(".lock")):
            if not target.exists():  # another process may have made it meanwhile
                print(f"Downloading {name}, a small demo model ({size}, once).", file=sys.stderr)
                work = target.with_name("download")
                for file in SOURCES:
                    hf_hub_download(f"{PUBLISHER}/{name}", file, revision=revision, local_dir=work)
                convert(work, work / target.name)
                (work / target.name).replace(target)
                shutil.rmtree(work)
    except (OSError, httpx2.HTTPError) as error:
        raise SetupError(
            f"Could not fetch {PUBLISHER}/{name} from Hugging Face; without it, use local:PATH.gguf. {error}"
        ) from error
    return target
