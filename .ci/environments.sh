# Source this file from bash to build the environments of the reference implementations, and an S3 server, and name
# them to the tests.
# They stay apart from ours: PyTorch is no dependency, and keras-cv and tensorflow-addons need TensorFlow 2.15,
# which needs Python 3.11. An environment is reused until its requirement file changes.

# Prints the interpreter of the environment pinned in .ci/requirements-$1.txt, made with the Python $2.
reference_python() {
    local requirements folder
    requirements="$(dirname "${BASH_SOURCE[0]}")/requirements-$1.txt"
    folder="${XDG_CACHE_HOME:-$HOME/.cache}/tfdefect-ci/$1"
    if ! cmp -s "$requirements" "$folder/requirements.txt" || [ ! -x "$folder/bin/python" ]; then
        "$2" -m venv --clear "$folder" >&2 &&
            "$folder/bin/python" -m pip install --quiet --no-compile --requirement "$requirements" >&2 &&
            cp "$requirements" "$folder/requirements.txt" || return # the copy marks a finished install
    fi
    echo "$folder/bin/python"
}

# Prints the path of SeaweedFS, the tests' S3 server; without micromamba, nothing.
s3_server() {
    local folder="${XDG_CACHE_HOME:-$HOME/.cache}/tfdefect-ci/seaweedfs"
    command -v micromamba >/dev/null || return 0
    [ -x "$folder/bin/weed" ] || micromamba create --yes --quiet --prefix "$folder" --channel conda-forge seaweedfs >&2 || return
    echo "$folder/bin/weed"
}

TFDEFECT_WEED="$(s3_server)" &&
    TFDEFECT_TORCH_PYTHON="$(reference_python torch python3)" &&
    TFDEFECT_TF215_PYTHON="$(reference_python tf215 python3.11)" &&
    export TFDEFECT_WEED TFDEFECT_TORCH_PYTHON TFDEFECT_TF215_PYTHON
