"""Downloads from the Hugging Face hub, into the cache that its other clients share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import HfApi, constants
from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError

from ferrule.core.errors import SetupError
from ferrule.engine.files import checkpoint
from ferrule.engine.files.cache import Entry
from ferrule.engine.files.conversion import convert
from ferrule.engine.files.quantization import check_quantization
from ferrule.engine.files.variants import choose, projector_among, variants
from ferrule.engine.files.vocabulary import read_vocabulary

_LISTING_TIMEOUT_SECONDS = 30


class _Repository:
    """A repository pinned to one commit, so that its files agree with each other."""

    def __init__(self, name: str) -> None:
        # The environment variable would come too late if the library is already imported.
        constants.HF_HUB_DISABLE_TELEMETRY = True
        self.name = name
        self._api = HfApi()
        with _explained(name):
            info = self._api.model_info(name, timeout=_LISTING_TIMEOUT_SECONDS)
        self._commit = info.sha
        self.files = {sibling.rfilename for sibling in info.siblings or ()}

    def download(self, file: str) -> Path:
        with _explained(self.name):
            return Path(self._api.hf_hub_download(self.name, file, revision=self._commit))


def pull(name: str, quantization: str | None, entry: Entry) -> list[Path]:
    """The repository's own GGUF files if it has any, else its safetensors converted."""
    repository = _Repository(name)
    if found := variants(repository.files):
        parts = choose(found, quantization, name)
        projector = projector_among(repository.files, parts[0])
        return [repository.download(file) for file in (*parts, projector) if file]
    check_quantization(quantization)
    return convert(_download_checkpoint(repository), quantization, entry)


def pull_tokenizer(name: str) -> list[Path]:
    repository = _Repository(name)
    templates = repository.files & {"chat_template.jinja"}
    return list(map(repository.download, ["tokenizer.json", "tokenizer_config.json", *templates]))


def _download_checkpoint(repository: _Repository) -> Path:
    """Small files first, so that a refusal comes before gigabytes of weights."""
    checkpoint.check_files(repository.files, repository.name)
    folder = repository.download(checkpoint.CONFIG).parent
    config = checkpoint.read_config(folder, repository.name)
    for file in sorted(repository.files & checkpoint.DESCRIPTIONS):
        repository.download(file)
    read_vocabulary(folder, config, repository.name)
    for file in checkpoint.shards(folder, repository.name):
        repository.download(file)
    return folder


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except GatedRepoError as error:
        raise SetupError(
            f"{name} is gated. Accept its terms on the hub, then set HF_TOKEN to your token."
        ) from error
    except (RepositoryNotFoundError, HFValidationError) as error:
        raise SetupError(
            f"{name} is neither a local path nor a repository on the hub. "
            "Check the spelling, or set HF_TOKEN if it is private."
        ) from error
    # The library lets through the errors of whichever transport it happens to use.
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise SetupError(
            f"Could not download {name} from the hub ({cause}). "
            "Check the network and try again, or name a local .gguf file."
        ) from error
