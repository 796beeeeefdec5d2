"""Puts a clean log into each envelope that logs arrive in."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import textwrap

import zstandard

STAMP = "2024-08-05T09:30:00.000000001Z"


def lines(log):
    return log.splitlines()


def prefixed(prefix):
    return lambda log: "".join(f"{prefix}{line}\n" for line in lines(log))


def pieces(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)] or [""]


def kaggle_records(log):
    return [{"stream_name": "stderr", "time": number / 8, "data": part} for number, part in enumerate(pieces(log, 97))]


def kaggle_stream(log):
    events = [f"data: {json.dumps(record)}\n\n" for record in kaggle_records(log)]
    return "".join(events[:2] + events)  # with a reconnect


def cri(log):
    parts = [
        (part, "F" if n == len(pieces(line, 70)) - 1 else "P")
        for line in lines(log)
        for n, part in enumerate(pieces(line, 70))
    ]
    return "".join(f"{STAMP} stderr {flag} {part}\n" for part, flag in parts)


def docker(log):
    parts = [part for line in lines(log) for part in pieces(line + "\n", 120)]
    return "".join(json.dumps({"log": part, "stream": "stderr", "time": STAMP}) + "\n" for part in parts)


def colab_rows(log):
    return [(f"Aug 5, 2024, 9:30:{n // 3:02} AM", "WARNING", line) for n, line in enumerate(lines(log))][::-1]


def colab_csv(log):
    out = io.StringIO()
    csv.writer(out).writerows([("Timestamp", "Level", "Message"), *colab_rows(log)])
    return out.getvalue()


def colab_table(log):
    rows = [
        "|" + "|".join([time, level, re.sub(r"([_.*\[\]()])", r"\\\1", text)]) + "|"
        for time, level, text in colab_rows(log)
    ]
    return "\n".join(["|Timestamp|Level|Message|", "|---|---|---|", *rows])


def notebook(log):
    source = ["# raises InvalidArgumentError: required broadcastable shapes\n"]
    stream = {"name": "stderr", "output_type": "stream", "text": log.splitlines(keepends=True)}
    cells = [{"cell_type": "markdown", "source": source}, {"cell_type": "code", "outputs": [stream], "source": source}]
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4}, indent=1)


def hard_wrapped(width):
    return lambda log: "".join(part + "\n" for line in lines(log) for part in pieces(line, width))


def folded(width):
    return lambda log: "".join(textwrap.fill(line, width, break_long_words=False) + "\n" for line in lines(log))


def powershell(log):
    first, *rest = lines(log)
    block = ["At line:1 char:1", "+ python train.py > train.log 2>&1", "+ ~~~~~~~~~~~~~~~",
             "    + CategoryInfo          : NotSpecified: (2024-08...:String) [], RemoteException",
             "    + FullyQualifiedErrorId : NativeCommandError", " "]  # fmt: skip

    def wrap(line):
        return textwrap.wrap(
            line, 119, drop_whitespace=False, expand_tabs=False, replace_whitespace=False, break_on_hyphens=False
        ) or [""]

    return "\r\n".join(
        [*wrap(f"python : {first}"), *block, *(part for line in rest for part in wrap(line)), ""]
    ).encode("utf-16")


def with_progress_bars(log, bar="\b\b\b\r 7/50 [===>....] - ETA: 3s - accuracy: 0.6819"):
    return re.sub(r"(?m)^(?=20\d\d-|[IWEF]\d{4} |Traceback)", lambda _: bar, log)


def web_page(log):
    curled = re.sub(r"'([^'\n]*)'", "‘\\1’", re.sub(r'"([^"\n]*)"', "“\\1”", log))
    return curled.replace(" ", "\u00a0")


def forum_post(log):
    return f"Hi all, my training does something odd. Any idea?\n\n```text\n{log}```\n\nThanks! It worked last week.\n"


ENVELOPES = {
    "kaggle-download": lambda log: "[" + "\n,".join(map(json.dumps, kaggle_records(log))) + "\n]",
    "kaggle-minified": lambda log: json.dumps(kaggle_records(log)),
    "kaggle-pretty": lambda log: json.dumps(kaggle_records(log), indent=2),
    "kaggle-stream": kaggle_stream,
    "kaggle-viewer": lambda log: "".join(f"11.7s {n} {line}\n" for n, line in enumerate(lines(log), 1)),
    "kaggle-table": lambda log: "".join(f"11.7s | {n} | {line}\n" for n, line in enumerate(lines(log), 1)),
    "colab-app-log": lambda log: "".join(
        json.dumps({"pid": 7, "level": 40, "msg": line}) + "\n" for line in lines(log)
    ),
    "colab-csv": colab_csv,
    "colab-table": colab_table,
    "notebook": notebook,
    "docker": docker,
    "cri": cri,
    "slurm": prefixed(" 3: "),
    "mpirun": prefixed("[1,0]<stderr>:"),
    "ray": prefixed("\x1b[36m(Trainer pid=71, ip=192.0.2.6)\x1b[0m "),
    "torchrun": prefixed("[rank0]: "),
    "vertex": prefixed("ERROR   2024-08-05 09:30:00 +0100       workerpool0-0   "),
    "github-actions": prefixed("2024-08-05T09:30:00.1234567Z "),
    "sagemaker": lambda log: with_progress_bars(log).replace("\b", "#010").replace("\r", "#015").replace("\t", "#011"),
    "powershell": powershell,
    "hard-wrap-80": hard_wrapped(80),
    "hard-wrap-57": hard_wrapped(57),
    "hard-wrap-133": hard_wrapped(133),
    "folded-72": folded(72),
    "folded-100": folded(100),
    "markdown-quote": prefixed("> "),
    "markdown-bold": lambda log: "".join(f"**{line.strip()}**\n" if line.strip() else "\n" for line in lines(log)),
    "lost-indentation": lambda log: "".join(line.strip() + "\n" for line in lines(log)),
    "indented": prefixed("    "),
    "progress-bars": with_progress_bars,
    "web-page": web_page,
    "forum-post": forum_post,
    "crlf": lambda log: log.replace("\n", "\r\n"),
    "bare-cr": lambda log: log.replace("\n", "\r"),
    "utf-8-bom": lambda log: log.encode("utf-8-sig"),
    "utf-16": lambda log: log.encode("utf-16"),
    "utf-16-le": lambda log: log.encode("utf-16-le"),
    "utf-16-be": lambda log: log.encode("utf-16-be"),
    "cp1252": lambda log: web_page(log).encode("cp1252"),
    "stray-bytes": lambda log: b"\xff\xc3(\n" + log.encode() + b"\x00\x00\x80",
    "gzip": lambda log: gzip.compress(log.encode()),
    "bzip2": lambda log: bz2.compress(log.encode()),
    "xz": lambda log: lzma.compress(log.encode()),
    "zstd": lambda log: zstandard.compress(log.encode()),
    "slurm-torchrun-actions": lambda log: prefixed(f"{STAMP} ")(prefixed("0: [rank0]: ")(log)),
    "ray-in-docker-gzip": lambda log: gzip.compress(docker(prefixed("(pid=7) ")(log)).encode()),
    "cri-in-kaggle": lambda log: json.dumps(kaggle_records(cri(log))),
    "wrapped-in-notebook": lambda log: notebook(hard_wrapped(80)(log)),
    "wrapped-forum-post": lambda log: forum_post(hard_wrapped(80)(log)),
    "wrapped-quote": lambda log: prefixed("> ")(hard_wrapped(100)(log)),
    "wrapped-mpirun": lambda log: hard_wrapped(100)(prefixed("[1,0]<stderr>:")(log)),
}
