#!/usr/bin/env bash
# Installs what is missing, builds Weft, and trains a CNN on Fashion-MNIST with two ranks.
# Arguments go to `weft train`, as in: launch/quickstart.sh --set train.seed=1
set -euo pipefail
cd "$(dirname "$0")/.."
source launch/packages.sh

install_missing "${example_packages[@]}"
configure build
cmake --build build --parallel "$(nproc)"
exec build/weft train configs/fashion-mnist.yaml --ranks 2 "$@"
