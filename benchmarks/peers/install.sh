#!/usr/bin/env bash
# Installs the peers into the folder given, each apart from the others. Needs uv, npm and micromamba.
# Everything that a peer would download at its first run is fetched now, since it will run with no network.
set -euo pipefail
mkdir -p "${1:?usage: install.sh FOLDER}"
cd "$1"
export HF_HUB_DISABLE_TELEMETRY=1 MAMBA_ROOT_PREFIX=$PWD/_tools/mamba
conda_into() { [ -d "$1" ] || micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$PWD/$1" "${@:2}"; }

# Two peers load SQLite extensions, which not every build of Python allows.
conda_into _python python=3.12

python_peer() {
    mkdir -p "$1/home"
    uv venv --quiet --allow-existing --python _python/bin/python "$1/venv"
    uv pip install --quiet --python "$1/venv/bin/python" "${@:2}"
}
python_peer mem0 'mem0ai[nlp]==2.2.1' fastembed==0.10.1
python_peer basic-memory basic-memory==0.24.1
# Neither of these can save a memory with tokenizers 1.x.
python_peer mempalace mempalace==3.11.0 'tokenizers<1'
python_peer mcp-memory-service 'mcp-memory-service[sqlite]==12.4.0' 'tokenizers<1'
python_peer hindsight 'hindsight-api-slim[local-onnx,embedded-db]==1.2.0' sentence-transformers
mkdir -p server-memory/home
npm install --silent --ignore-scripts --prefix server-memory @modelcontextprotocol/server-memory@2026.8.31

conda_into _tools/spacy-model --no-deps spacy-model-en_core_web_sm=3.8.0

mem0/venv/bin/python - <<'PYTHON'
import json
import shutil
import sysconfig
from pathlib import Path

from fastembed.sparse.bm25 import supported_languages
from huggingface_hub import hf_hub_download, snapshot_download
from spacy.lang.en.stop_words import STOP_WORDS

for package in Path("_tools/mamba/pkgs").glob("**/site-packages/en_core_web_sm*"):
    shutil.copytree(package, Path(sysconfig.get_path("purelib"), package.name), dirs_exist_ok=True)


def cached(peer, repository):
    """A folder that fastembed takes for its download of a repository."""
    root, revision = Path(peer, "fastembed", "models--" + repository.replace("/", "--")), "0" * 40
    for folder in root / "refs", root / "snapshots" / revision:
        folder.mkdir(parents=True, exist_ok=True)
    (root / "refs/main").write_text(revision)
    return root / "snapshots" / revision


# All get the same MiniLM, at full precision, where each looks for its own copy.
for_fastembed = [cached(peer, "Qdrant/all-MiniLM-L6-v2-onnx") for peer in ("mem0", "basic-memory")]
for_others = [
    Path(peer, "home/.cache", cache, "onnx_models/all-MiniLM-L6-v2/onnx")
    for peer, cache in (("mempalace", "chroma"), ("mcp-memory-service", "mcp_memory"))
]
for name in "onnx/model.onnx config.json special_tokens_map.json tokenizer.json tokenizer_config.json vocab.txt".split():
    source = hf_hub_download("Xenova/all-MiniLM-L6-v2", name)
    for folder in for_fastembed + for_others:
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / Path(name).name)
for file in (folder / "tokenizer_config.json" for folder in for_fastembed):
    file.write_text(json.dumps(json.loads(file.read_text()) | {"model_max_length": 256}))

# Hindsight gets it too, and a public cross-encoder as its reranker.
for folder, repository in ("embedder", "Xenova/all-MiniLM-L6-v2"), ("reranker", "cross-encoder/ms-marco-MiniLM-L6-v2"):
    weights = "onnx/model.onnx" if folder == "embedder" else "model.safetensors"
    files = [weights, "config.json", "special_tokens_map.json", "tokenizer*.json", "vocab.txt"]
    snapshot_download(repository, local_dir=f"hindsight/{folder}", allow_patterns=files)

# mem0's BM25 needs only lists of stop words. It already drops spaCy's English ones.
bm25 = cached("mem0", "Qdrant/bm25")
(bm25 / "config.json").write_text("{}")
for language in supported_languages:
    (bm25 / f"{language}.txt").write_text("\n".join(sorted(STOP_WORDS) if language == "english" else []))
PYTHON
