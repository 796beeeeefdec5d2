"""Which release printed a message, from the line number in its header."""

from collections.abc import Iterable
from typing import NamedTuple

# fmt: off
_RELEASES = {
    "jaxlib": (
        "0.1.60 0.1.61 0.1.62 0.1.63 0.1.64 0.1.65 0.1.66 0.1.67 0.1.68 0.1.69 0.1.70 0.1.71 0.1.72 0.1.73 0.1.74 "
        "0.1.75 0.1.76 0.3.0 0.3.2 0.3.5 0.3.7 0.3.10 0.3.14 0.3.15 0.3.20 0.3.22 0.3.24 0.3.25 0.4.0 0.4.1 0.4.2 "
        "0.4.3 0.4.4 0.4.6 0.4.7 0.4.9 0.4.10 0.4.11 0.4.12 0.4.13 0.4.14 0.4.15 0.4.16 0.4.17 0.4.18 0.4.19 "
        "0.4.20 0.4.21 0.4.22 0.4.23 0.4.24 0.4.25 0.4.26 0.4.27 0.4.28 0.4.29 0.4.30 0.4.31 0.4.32 0.4.33 0.4.34 "
        "0.4.35 0.4.36 0.4.37 0.4.38 0.5.0 0.5.1 0.5.2 0.5.3 0.6.0 0.6.1 0.6.2 0.7.0 0.7.1 0.7.2 0.8.0 0.8.1 "
        "0.8.2 0.8.3 0.9.0 0.9.0.1 0.9.1 0.9.2 0.10.0 0.10.1 0.10.2 0.11.0 0.11.1 "
    ),
    "TensorFlow": (
        "1.14 1.15 2.0 2.1 2.2 2.3 2.4 2.5 2.6 2.7 2.8 2.9 2.10 2.11 2.12 2.13 2.14 2.15 2.16 2.17 2.18 2.19 2.20 "
        "2.21 "
    ),
}
# "release=line": from that release on, the message is printed at that line of XLA's source (0: not at all).
# Older jaxlib and all TensorFlow releases were matched to XLA commits by date, so a result is only probable.
_LINES = {
    ("jaxlib", "buffer-difference"): (
        "0.1.60=675 0.1.62=682 0.1.68=602 0.1.69=730 0.3.14=731 0.4.14=741 0.4.15=1150 0.4.16=1151 0.4.17=1137 "
        "0.4.21=143 0.4.24=149 0.4.25=152 0.4.26=151 0.4.27=153 0.4.30=148 0.4.31=157 0.4.38=156 0.6.0=145 "
        "0.6.1=147 0.7.1=150 0.8.1=152 0.8.2=163 0.10.2=166 "
    ),
    ("jaxlib", "conv-mismatch"): (
        "0.1.60=545 0.1.68=508 0.1.70=519 0.1.71=528 0.1.72=516 0.1.73=529 0.1.74=626 0.1.75=602 0.1.76=607 "
        "0.3.2=612 0.3.20=614 0.3.24=636 0.4.0=684 0.4.2=708 0.4.4=763 0.4.6=767 0.4.7=764 0.4.9=779 0.4.10=767 "
        "0.4.13=681 0.4.14=659 0.4.15=706 0.4.16=705 0.4.20=707 0.4.24=742 0.4.26=747 0.4.27=703 0.4.29=697 "
        "0.4.31=754 0.4.32=771 0.4.35=770 0.4.36=763 0.4.38=764 0.6.1=767 0.6.2=750 0.7.0=753 0.8.0=749 0.8.1=748 "
        "0.9.0=0 "
    ),
    ("jaxlib", "device"): (
        "0.1.60=192 0.1.68=184 0.1.70=185 0.1.71=186 0.1.72=165 0.1.74=239 0.1.75=242 0.1.76=244 0.3.2=245 "
        "0.3.20=247 0.3.24=248 0.4.0=251 0.4.2=254 0.4.4=255 0.4.6=254 0.4.7=250 0.4.9=253 0.4.13=251 0.4.14=249 "
        "0.4.15=270 0.4.20=272 0.4.24=304 0.4.26=307 0.4.27=316 0.4.29=312 0.4.31=314 0.4.32=325 0.4.35=324 "
        "0.4.38=323 0.6.1=320 0.7.0=314 0.8.0=310 0.8.1=309 0.9.0=0 "
    ),
    ("jaxlib", "gemm-mismatch"): (
        "0.1.60=184 0.1.70=183 0.1.71=188 0.1.76=189 0.3.7=394 0.3.10=381 0.3.14=213 0.3.15=174 0.3.24=190 "
        "0.4.0=208 0.4.2=210 0.4.3=147 0.4.4=153 0.4.6=154 0.4.14=138 0.4.19=140 0.4.20=141 0.4.21=140 0.4.24=137 "
        "0.4.26=357 0.4.27=345 0.4.29=341 0.4.31=346 0.4.32=348 0.4.34=350 0.4.36=351 0.4.38=354 0.6.0=369 "
        "0.6.1=376 0.7.0=381 0.7.2=0 "
    ),
    ("jaxlib", "triton-mismatch"): (
        "0.4.3=297 0.4.4=302 0.4.6=332 0.4.9=377 0.4.11=381 0.4.12=384 0.4.13=399 0.4.14=273 0.4.15=644 "
        "0.4.16=657 0.4.17=684 0.4.19=688 0.4.20=760 0.4.21=766 0.4.24=816 0.4.25=804 0.4.26=987 0.4.27=898 "
        "0.4.28=896 0.4.29=928 0.4.30=929 0.4.31=958 0.4.32=982 0.4.34=1175 0.4.35=1180 0.4.36=1083 0.4.38=1080 "
        "0.5.1=1138 0.5.3=1137 0.6.0=1165 0.6.1=1203 0.7.0=1054 0.7.1=1070 0.7.2=1099 0.8.0=1210 0.8.1=1248 "
        "0.8.2=1240 0.9.0=1252 0.9.1=1254 0.9.2=0 "
    ),
    ("TensorFlow", "buffer-difference"): (
        "1.14=431 1.15=432 2.1=646 2.2=662 2.4=675 2.5=682 2.6=602 2.7=730 2.10=731 2.14=1152 2.15=1137 2.16=149 "
        "2.17=153 2.18=157 2.19=156 2.20=147 2.21=163 "
    ),
    ("TensorFlow", "conv-mismatch"): (
        "1.14=421 2.0=407 2.1=470 2.2=540 2.3=541 2.4=545 2.6=508 2.7=516 2.8=602 2.9=612 2.11=614 2.12=708 "
        "2.13=767 2.14=683 2.15=705 2.16=742 2.17=697 2.18=771 2.19=764 2.20=753 2.21=0 "
    ),
    ("TensorFlow", "device"): (
        "1.14=112 1.15=113 2.1=160 2.2=187 2.3=188 2.4=192 2.6=184 2.7=165 2.8=242 2.9=245 2.11=247 2.12=254 "
        "2.13=253 2.14=267 2.15=270 2.16=304 2.17=312 2.18=325 2.19=323 2.20=314 2.21=0 "
    ),
    ("TensorFlow", "gemm-mismatch"): (
        "1.15=139 2.1=141 2.2=149 2.3=182 2.4=184 2.7=188 2.9=189 2.10=174 2.12=147 2.13=154 2.14=138 2.15=140 "
        "2.16=137 2.17=341 2.18=348 2.19=354 2.20=381 2.21=0 "
    ),
    ("TensorFlow", "triton-mismatch"): (
        "2.13=377 2.14=345 2.15=684 2.16=804 2.17=928 2.18=1124 2.19=1138 2.20=1054 2.21=1252 "
    ),
}
# fmt: on


class Release(NamedTuple):
    product: str
    version: tuple[int, ...]

    @property
    def number(self) -> str:
        return ".".join(map(str, self.version))


def _printing_at(product: str, message: str, wanted: int) -> set[Release]:
    changes = dict(change.split("=") for change in _LINES[product, message].split())
    line = "0"
    found = set()
    for number in _RELEASES[product].split():
        line = changes.get(number, line)
        if int(line) == wanted:
            found.add(Release(product, tuple(map(int, number.split(".")))))
    return found


def product_of(source_folders: Iterable[str]) -> str | None:
    """JAX vendors XLA under external/xla, as TensorFlow does only from 2.21, or under org_tensorflow."""
    folders = " ".join(source_folders)
    if "org_tensorflow" in folders:
        return "jaxlib"
    return "TensorFlow" if "local_xla" in folders or "local_tsl" in folders or "tensorflow/" in folders else None


def releases_printing(source_lines: Iterable[tuple[str, int]], source_folders: Iterable[str]) -> list[Release]:
    """The releases that fit every line number seen, oldest first. Empty if nothing is known, or nothing fits."""
    folders = list(source_folders)
    seen = [(message, line) for message, line in source_lines if ("jaxlib", message) in _LINES]
    if not seen:
        return []
    product = product_of(folders)
    fitting: set[Release] = set()
    for candidate in [product] if product else _RELEASES:
        fitting |= set.intersection(*(_printing_at(candidate, message, line) for message, line in seen))
    if not product and any("external/xla" in folder for folder in folders):
        fitting = {release for release in fitting if release.product == "jaxlib" or release.version >= (2, 21)}
    return sorted(fitting)


def describe_releases(releases: list[Release]) -> str:
    spans = []
    for product in dict.fromkeys(release.product for release in releases):
        first, *later = (release.number for release in releases if release.product == product)
        spans.append(f"{product} {first}" + (f" to {later[-1]}" if later else ""))
    return " or ".join(spans)
