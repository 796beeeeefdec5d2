"""From raw chunks to searchable text: archive, encoding, then carriers."""

from logtriage.ingest.carriers import unwrap
from logtriage.ingest.encoding import searchable
from logtriage.ingest.streams import Chunks, decompress
from logtriage.ingest.window import Origins


def read_text(chunks: Chunks, notes: list[str]) -> tuple[Chunks, Origins | None]:
    """The log's text and, if a carrier moved its lines, where each came from. Problems are added to `notes`."""
    return unwrap(searchable(decompress(chunks, notes)), notes)
