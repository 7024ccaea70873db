"""The lab's Helm repository, built from the stand-in charts in lab/charts."""

import gzip
import hashlib
import io
import tarfile
from collections.abc import Mapping
from pathlib import Path

import yaml

from lab.kube.api import Resource
from lab.kube.cilium import CRASHING_CILIUM
from lab.kube.flux.kinds import GIT_REPOSITORIES, HELM_REPOSITORIES, KINDS, KUSTOMIZATIONS, RELEASES
from lab.kube.objects import Object, open_crd
from lab.seam import KubeError
from lab.upstream import upstream_file

SOURCES = Path(__file__).resolve().parents[1] / "charts"
# Upstream has none of these versions, so a stand-in can never be taken for the real chart.
CILIUM_VERSIONS = ("1.19.90", "1.20.90", "1.20.91", CRASHING_CILIUM)
DEFAULT_CILIUM = "1.20.90"
ARGOCD_VERSION = "10.1.90"
FLUX_VERSION = "2.18.90"
# The index lists these as upstream's do, Rook's with a "v". The lab has no archive of them, and so no digest.
LISTED_ONLY = {
    "longhorn": ("1.12.1", "1.12.0", "1.11.3", "1.11.2", "1.11.1", "1.11.0", "1.10.2"),
    "rook-ceph": ("v1.20.6", "v1.19.10", "v1.18.11"),
}


def build_repository(
    directory: Path, cilium_chart: Path | str | None = None, flux_crds: Path | None = None
) -> dict[str, str]:
    """Write the archives and their index, and return the inventory variables that pin the default ones."""
    directory.mkdir(parents=True, exist_ok=True)
    if cilium_chart:
        cilium = [_publish(directory, _read_chart(Path(cilium_chart)))]
    else:
        cilium = [_publish(directory, _package("cilium", each, {"appVersion": each})) for each in CILIUM_VERSIONS]
    crd = upstream_file("argocd-application-crd.yaml")
    replaced = {"crds/application.yaml": crd.read_bytes()} if crd else {}
    argocd = _publish(directory, _package("argo-cd", ARGOCD_VERSION, {}, replaced))
    own = flux_crds.read_bytes() if flux_crds else _open_crds(RELEASES, HELM_REPOSITORIES, GIT_REPOSITORIES)
    crds = {"crds/flux.yaml": own}
    flux = _publish(
        directory, _package("flux2", FLUX_VERSION, {}, crds | {"crds/git.yaml": _open_crds(KUSTOMIZATIONS)})
    )
    entries = {"cilium": cilium[::-1], "argo-cd": [argocd], "flux2": [flux]}
    for name, versions in LISTED_ONLY.items():
        entries[name] = [{"name": name, "version": each, "urls": [f"{name}-{each}.tgz"]} for each in versions]
    (directory / "index.yaml").write_text(yaml.safe_dump({"apiVersion": "v1", "entries": entries}))
    default = next((entry for entry in cilium if entry["version"] == DEFAULT_CILIUM), cilium[0])
    return {
        "talos_cilium_version": default["version"],
        "talos_cilium_sha256": default["digest"],
        "talos_argocd_version": argocd["version"],
        "talos_argocd_sha256": argocd["digest"],
        "talos_flux_version": flux["version"],
        "talos_flux_sha256": flux["digest"],
    }


def _open_crds(*resources: Resource) -> bytes:
    parts = ((*each.api_version.split("/"), each.plural) for each in resources)
    crds = (open_crd(group, KINDS[plural], plural, [version], "Namespaced") for group, version, plural in parts)
    return yaml.safe_dump_all(crds).encode()


def _package(name: str, version: str, metadata: Object, replaced: Mapping[str, bytes] | None = None) -> bytes:
    source = SOURCES / name
    files = {path.relative_to(source).as_posix(): path.read_bytes() for path in source.rglob("*") if path.is_file()}
    files |= replaced or {}
    files["Chart.yaml"] = yaml.safe_dump(yaml.safe_load(files["Chart.yaml"]) | metadata | {"version": version}).encode()
    files["values.yaml"] = files["values.yaml"].replace(b"tag: v0.0.0", f"tag: v{version}".encode())
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, content in sorted(files.items()):
            member = tarfile.TarInfo(f"{name}/{path}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return gzip.compress(buffer.getvalue(), mtime=0)


def _read_chart(path: Path) -> bytes:
    try:
        archive = path.read_bytes()
        name = _metadata(archive)["name"]
    except (OSError, tarfile.TarError, KeyError) as error:
        raise KubeError(f"{path} is not a Helm chart archive: {error}") from error
    if name != "cilium":
        raise KubeError(f"{path} is the chart {name}, not cilium")
    return archive


def _metadata(archive: bytes) -> Object:
    with tarfile.open(fileobj=io.BytesIO(archive)) as members:
        for member in members:
            if member.name.split("/")[1:] == ["Chart.yaml"] and (file := members.extractfile(member)):
                return dict(yaml.safe_load(file))
    raise KeyError("Chart.yaml")


def _publish(directory: Path, archive: bytes) -> Object:
    metadata = _metadata(archive)
    file = f"{metadata['name']}-{metadata['version']}.tgz"
    (directory / file).write_bytes(archive)
    entry = {key: metadata[key] for key in ("apiVersion", "name", "version", "appVersion")}
    return entry | {"digest": hashlib.sha256(archive).hexdigest(), "urls": [file]}
