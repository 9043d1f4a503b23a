"""How many credentials the redactor misses, and how often it alters ordinary text.

    python -m benchmarks.credentials --rules FOLDER... --text FOLDER...

`--rules` are folders with a secret scanner's samples: the YAML rules of Nosey Parker or Kingfisher, whose `pattern`
finds the secret in each of their `examples`, secretlint's test snapshots, or CredSweeper's `tests/data/output.json`.
`--text` are folders of code and docs.
"""

import argparse
import json
import re
import time
import warnings
from collections import Counter
from pathlib import Path

import yaml

from hanzo_recall.model.credentials import MARK, redact

SUFFIXES = {
    ".py",
    ".js",
    ".ts",
    ".go",
    ".rs",
    ".c",
    ".h",
    ".sh",
    ".md",
    ".mdx",
    ".rst",
    ".txt",
    ".toml",
    ".yml",
    ".yaml",
}
STRENGTHS = {"saved": False, "captured": True}
# What stays on purpose, decided without the redactor: by the scanner's name for the sample, its value, or its host.
NO_SECRET = re.compile(r"\bID\b|(?<=[a-z])I[Dd]\b|(?i:uuid|hash|salt|nonce|public|certificate)")
STAND_IN = re.compile(
    r"(?i)(.)\1{5}|example|your|^\W?(?:\$[a-z{(]|[%<{]|#\{)|(?:^|:)\W?(?:my|some_?)?(?:pass(?:word)?|secret)\W?(?:$|@)"
)
LOOPBACK = re.compile(r"@(?:localhost|127\.0\.0\.1|\[::1\])")


def snapshots(folder):
    for file in sorted(folder.rglob("snapshots/ng*/output.json")):
        report = json.loads(file.read_bytes())
        for message in report["messages"] if "sourceContent" in report else ():
            text, (start, end) = report["sourceContent"], message["range"]
            # The range may cover a whole address or setting, of which any part may be the secret.
            yield message["messageId"], text, text[start:end]


def findings(folder):
    for file in sorted(folder.rglob("data/output.json")):
        for finding in json.loads(file.read_bytes()):
            # A finding of several lines is a private key, or an id with its secret. The longest value is the secret.
            lines = finding["line_data_list"]
            yield finding["rule"], "\n".join(each["line"] for each in lines), max((e["value"] for e in lines), key=len)


def stays_on_purpose(name, text, secret):
    return bool(NO_SECRET.search(name) or STAND_IN.search(secret) or LOOPBACK.search(text))


def examples(folder):
    """Each example with its secret. A rule that its authors mark as an identifier or a hash has none."""
    for file in sorted(folder.rglob("*.yml")):
        for rule in yaml.safe_load(file.read_bytes()).get("rules", ()):
            if rule.get("visible") is False or "secret" not in rule.get("categories", ["secret"]):
                continue
            if "hashed" in rule.get("categories", ()):
                continue
            try:
                with warnings.catch_warnings(action="ignore"):
                    pattern = re.compile(re.sub(r"\(\?<(?=\w)", "(?P<", rule["pattern"].strip()))
            except re.error:
                continue
            for example in map(str, rule.get("examples", ())):
                if match := pattern.search(example):
                    # Where a rule has several groups, the user comes before the secret, and the host after an @.
                    groups = [group for group in match.groups() if group and f"@{group}" not in example]
                    yield rule["name"], example, groups[-1] if groups else match[0]


def misses(folder, seen, show):
    found = [each for each in [*examples(folder), *snapshots(folder), *findings(folder)] if each[2] not in seen]
    seen.update(secret for _, _, secret in found)
    for strength, captured in STRENGTHS.items():
        missed = [sample for sample in found if sample[2] in redact(sample[1], captured=captured)]
        print(f"{folder}, {strength}: missed {len(missed)} of {len(found)} ({len(missed) / len(found):.1%})")
    missed, found = ([each for each in samples if not stays_on_purpose(*each)] for samples in (missed, found))
    print(f"  without what stays on purpose: {len(missed)} of {len(found)} ({len(missed) / len(found):.1%})")
    for name, example, secret in missed if show else ():
        at = example.index(secret)
        print(f"  {name}: {example[max(0, at - 50) : at]!r} {secret[:70]!r}")


def false_alarms(folder, show):
    """Every altered line counts, also one whose credential is real or made up for a test."""
    files = [file for file in sorted(folder.rglob("*")) if file.suffix in SUFFIXES and file.is_file()]
    texts = [file.read_text("utf-8", "replace") for file in files]
    lines, size = sum(text.count("\n") for text in texts), sum(map(len, texts)) / 1e6
    for strength, captured in STRENGTHS.items():
        started = time.process_time()
        results = [redact(text, captured=captured) for text in texts]
        seconds, altered = time.process_time() - started, Counter()
        for text, result in zip(texts, results, strict=True):
            if result != text:
                before = set(text.split("\n"))
                altered.update(line for line in result.split("\n") if MARK in line and line not in before)
        print(
            f"{folder}, {strength}: altered {altered.total()} of {lines:,} lines"
            f" ({altered.total() / lines * 10_000:.2f} in 10,000); {size:.1f} MB at {size / seconds:.0f} MB/s"
        )
    for line, count in altered.items() if show else ():
        print(f"  {count} x {line[max(0, line.index(MARK) - 70) :].strip()[:120]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rules", nargs="*", type=Path, default=[], help="a secret counts only in its first folder")
    parser.add_argument("--text", nargs="*", type=Path, default=[])
    parser.add_argument("--show", action="store_true", help="list each miss and each altered line")
    arguments, seen = parser.parse_args(), set()
    for folder in arguments.rules:
        misses(folder, seen, arguments.show)
    for folder in arguments.text:
        false_alarms(folder, arguments.show)


if __name__ == "__main__":
    main()
