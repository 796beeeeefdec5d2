"""The scan's formats, which the bare command offers without importing the scan."""

from enum import Enum


class ScanFormat(str, Enum):
    text = "text"
    json = "json"
    jsonl = "jsonl"
    csv = "csv"
    markdown = "markdown"
    html = "html"
