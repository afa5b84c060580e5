"""Files from the Hugging Face Hub, kept in its usual cache. What is on disk is used without asking."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import constants

from zoo.errors import OfflineError, RefusedError, WeightsError, brief
from zoo.family import Needs

# Otherwise each request reports the installed libraries and the calling tool.
constants.HF_HUB_DISABLE_TELEMETRY = True
# The compiled downloader reports each transfer, and older clients do not pass the setting above on to it.
os.environ.setdefault("HF_XET_TELEMETRY_ENABLED", "0")

_SMALL_FILE_SUFFIXES = (".json", ".txt")
_TIMEOUT_SECONDS = 20


def storage(repo: str, kind: str = "model") -> Path:
    """The repo's folder in the cache's documented layout. Asking the client would import all of it."""
    return Path(constants.HF_HUB_CACHE) / f"{kind}s--{repo.replace('/', '--')}"


def remove(repo: str) -> None:
    """Delete every revision of a repo from the cache."""
    if not storage(repo).is_dir():
        return
    scan = huggingface_hub.scan_cache_dir()
    repos = [found for found in scan.repos if found.repo_id == repo and found.repo_type == "model"]
    commits = [revision.commit_hash for found in repos for revision in found.revisions]
    scan.delete_revisions(*commits).execute()
    if storage(repo).is_dir():  # The scan passes over a repo that is damaged or has no revision yet.
        shutil.rmtree(storage(repo))


def first_present(folder: Path, names: Sequence[str]) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_file()), None)


def on_disk(repo: str, revision: str | None, needs: Needs, kind: str = "model") -> Path | None:
    """The folder of an earlier download, if it is whole."""
    reference = storage(repo, kind) / "refs" / (revision or "main")
    commit = reference.read_text().strip() if reference.is_file() else revision
    if not commit:
        return None
    folder = storage(repo, kind) / "snapshots" / commit
    return folder if all(first_present(folder, names) for names in needs) else None


def obtain(repo: str, revision: str | None, needs: Needs, force: bool = False) -> Path:
    """The folder of an earlier download, or else of a new one."""
    folder = None if force else on_disk(repo, revision, needs)
    return folder or download(repo, revision, needs, force=force)


def require_online(source: str) -> None:
    """The Hub's offline setting stops downloads from other sites too."""
    if constants.HF_HUB_OFFLINE:
        raise _forbidden(source)


def download(repo: str, revision: str | None, needs: Needs, *, force: bool = False) -> Path:
    """Fetch the repo's settings and vocabularies, and one file of each group. Code is never fetched."""
    with _explaining(repo):
        info = huggingface_hub.model_info(repo, revision=revision, timeout=_TIMEOUT_SECONDS)
        offered = [file.rfilename for file in info.siblings or ()]
        needed = []
        for names in needs:
            if not (present := [name for name in names if name in offered]):
                raise WeightsError(f"The Hub repo {repo} has no {' or '.join(names)}.")
            needed.append(present[0])
        small = [name for name in offered if "/" not in name and name.endswith(_SMALL_FILE_SUFFIXES)]
        # Needed files come last, so that an interrupted download never looks whole.
        for name in [name for name in small if name not in needed] + needed:
            path = huggingface_hub.hf_hub_download(repo, name, revision=revision, force_download=force)
    return Path(path).parents[name.count("/")]


def download_dataset(repo: str, wanted: Callable[[str], bool]) -> Path:
    """Fetch the wanted files of a data set's repo. Offline, an earlier download serves."""
    try:
        with _explaining(repo):
            info = huggingface_hub.dataset_info(repo, timeout=_TIMEOUT_SECONDS)
            if not (names := [file.rfilename for file in info.siblings or () if wanted(file.rfilename)]):
                raise WeightsError(f"The Hub repo {repo} has none of the files that were expected.")
            for name in names:
                path = huggingface_hub.hf_hub_download(repo, name, repo_type="dataset")
    except OfflineError:
        if (folder := on_disk(repo, None, (), "dataset")) and folder.is_dir():
            return folder
        raise
    return Path(path).parents[name.count("/")]


def upload(folder: Path, names: Sequence[str], repo: str, *, private: bool) -> str:
    """Publish those files of the folder in one commit, and give the repo's address."""
    try:
        url = huggingface_hub.create_repo(repo, private=private or None, exist_ok=True)
        # A repo that exists stays as visible as it was, whatever is asked.
        if private and not huggingface_hub.model_info(url.repo_id, timeout=_TIMEOUT_SECONDS).private:
            raise WeightsError("it exists and is public, so make it private or name another with --repo")
        files = [huggingface_hub.CommitOperationAdd(name, folder / name) for name in names]
        huggingface_hub.create_commit(url.repo_id, files, commit_message="Add the converted model")
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = "log in with `hf auth login`, with write access" if status in (401, 403) else brief(error)
        raise WeightsError(f"Cannot publish {repo}: {cause}. The folder {folder} is complete.") from error
    return str(url)


@contextmanager
def _explaining(repo: str) -> Iterator[None]:
    try:
        yield
    except WeightsError:
        raise
    except Exception as error:
        raise _explain(repo, error) from error


def _forbidden(source: str) -> OfflineError:
    return OfflineError(f"{source} is not on disk, and HF_HUB_OFFLINE forbids using the network.")


def _explain(repo: str, error: BaseException) -> WeightsError:
    from huggingface_hub.errors import GatedRepoError, OfflineModeIsEnabled, RevisionNotFoundError

    # The client wraps some HTTP errors, 403 among them, in one that blames the connection.
    cause: BaseException | None = error
    while cause:
        response: Any = getattr(cause, "response", None)
        status = getattr(response, "status_code", None)
        # Told by name, because the client's HTTP library differs between its releases.
        kinds = {kind.__name__ for kind in type(cause).__mro__}
        if isinstance(cause, GatedRepoError):
            page = f"{constants.ENDPOINT}/{repo}"
            return RefusedError(f"{repo} is gated. Ask for access at {page}, then run `hf auth login`.")
        if isinstance(cause, RevisionNotFoundError):
            return RefusedError(f"The Hub repo {repo} has no such revision. Check `revision` in zoo.toml.")
        # A token that has expired is refused even for a public repo.
        if status == 401 and "authorization" in response.request.headers:
            return RefusedError(
                f"The Hub refused your token for {repo} (HTTP 401). "
                "Renew it with `hf auth login --force`, or in HF_TOKEN if that is set."
            )
        if status in (401, 403, 404):
            return RefusedError(
                f"The Hub refused {repo} (HTTP {status}): it is missing, private or blocked on this network."
            )
        if status and status >= 400:
            return WeightsError(f"The Hub answered HTTP {status} for {repo}. Try again later.")
        if "TimeoutException" in kinds:
            return WeightsError(f"The Hub timed out on {repo}. Try again later.")
        if isinstance(cause, OfflineModeIsEnabled):
            return _forbidden(repo)
        if kinds & {"ConnectError", "ProxyError"}:
            return OfflineError(f"{repo} is not on disk, and the network is unreachable ({brief(cause)}).")
        cause = cause.__cause__
    return WeightsError(f"Cannot download {repo}: {brief(error)}.")
