# Source this file from bash to build the peers' environments and name them to the benchmarks.
source "$(dirname "${BASH_SOURCE[0]}")/../.ci/environments.sh" || return

# Prints the interpreter of an environment that adds Ultralytics and SAHI to the PyTorch one, without changing it.
peers_python() {
    local requirements folder packages='import site; print(site.getsitepackages()[0])'
    requirements="$(dirname "${BASH_SOURCE[0]}")/peers/requirements.txt"
    folder="${XDG_CACHE_HOME:-$HOME/.cache}/tfdefect-ci/peers"
    if ! cmp -s "$requirements" "$folder/requirements.txt"; then
        "$TFDEFECT_TORCH_PYTHON" -m venv --clear "$folder" >&2 &&
            "$TFDEFECT_TORCH_PYTHON" -c "$packages" >"$("$folder/bin/python" -c "$packages")/torch.pth" &&
            "$folder/bin/python" -m pip install --quiet --no-compile --requirement "$requirements" >&2 &&
            cp "$requirements" "$folder/requirements.txt" || return
    fi
    echo "$folder/bin/python"
}

TFDEFECT_PEERS_PYTHON="$(peers_python)" && export TFDEFECT_PEERS_PYTHON
