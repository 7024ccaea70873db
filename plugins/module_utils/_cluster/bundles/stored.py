"""The secrets bundles in a cluster folder: the cluster's own, and the copies that rotations keep."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ..._base.errors import Problem, Refusal, collecting
from ..._config.redaction import Redactor
from ..._config.user_files import UserFiles
from ..._inventory.cluster import ClusterFolder
from ..._talos.bundle import Bundle


class StoredBundles:
    def __init__(
        self, folder: ClusterFolder, files: UserFiles, redactor: Redactor, run_file: Callable[[str], Path]
    ) -> None:
        self._folder = folder
        self._files = files
        self._redactor = redactor
        self._run_file = run_file

    def read(self, path: Path) -> Bundle:
        bundle = Bundle.parse(self._files.read(path).text, str(path))
        self._redactor.learn(bundle.data)
        return bundle

    def own(self) -> Bundle:
        """People keep a decrypted copy beside the encrypted file, and Git updates only the encrypted one."""
        bundle = self.read(self._folder.secrets)
        # Once a run, since decrypting may need a key service, or a touch of a hardware token.
        compared = self._run_file(f"compared-{bundle.fingerprint}")
        if compared.exists():
            return bundle
        # A run that was given the decrypted copy may have no SOPS key. The cluster's fingerprint still checks it.
        for other in self.readable(self._folder.secrets_files[1:]):
            if other.fingerprint != bundle.fingerprint:
                cause = f"it holds other secrets than {other.source}"
                remedy = "Move the outdated one out of the folder. After a git pull, that is the decrypted copy."
                raise Refusal(Problem(bundle.source, cause, remedy))
        compared.touch()
        return bundle

    def readable(self, paths: Iterable[Path], problems: list[Problem] | None = None) -> Iterator[Bundle]:
        """Yield the bundles that can be read, and add the others' problems to `problems`."""
        for path in paths:
            with collecting([] if problems is None else problems):
                yield self.read(path)

    def copies(self) -> Iterator[Bundle]:
        """Return every bundle in `bundles/`, the newest first."""
        folder = self._folder
        folders = [folder.incoming, *folder.issued, folder.outgoing, *folder.retired]
        return self.readable(path for each in folders for path in each.secrets_files)

    def remedy(self, is_the_clusters: Callable[[Bundle], bool]) -> str:
        """Tell a user whose secrets bundle is not the cluster's where to find the right one."""
        folder = self._folder
        for bundles in (self.readable(folder.secrets_files), self.copies()):
            if found := next(filter(is_the_clusters, bundles), None):
                target = folder.root / Path(found.source).name
                if Path(found.source) == target:
                    return f"The cluster's is {target}: use that one."
                return f"The cluster's is {found.source}: copy it to {target}."
        return f"No file in {folder.root} is the cluster's. After a rotation, get the new bundle from whoever made it."
