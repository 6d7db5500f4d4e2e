#!/usr/bin/env bash
# run.sh SECONDS [TARGET...]: fuzzes each target, or all, for that long under ASan and UBSan.
# A finding stays in build-fuzz/findings/, and `build-fuzz/TARGET_fuzz FILE` runs it again.
set -euo pipefail
cd "$(dirname "$0")/../.."
source launch/packages.sh

seconds=${1:?give the seconds for each target}
targets=("${@:2}")
if ((${#targets[@]} == 0)); then
    mapfile -t targets < <(basename -s _fuzz.c tests/fuzz/*_fuzz.c)
fi
install_missing "${test_packages[@]}" clang libclang-rt-dev libomp-dev
CC=clang configure build-fuzz -DWEFT_FUZZ=ON
cmake --build build-fuzz --parallel "$(nproc)" --target "${targets[@]/%/_fuzz}"

samples_of() {
    case $1 in
    document | inline_graph | job) find configs tests/command -name '*.yaml' ;;
    checkpoint) find tests/command -name '*.ckpt' ;;
    onnx_job) samples_of onnx ;;
    onnx) find /usr/share/libonnx-testdata -name '*.onnx' -size -8k ;;
    *) find "tests/fuzz/seeds/$1" -type f ;;
    esac
}

status=0
mkdir -p build-fuzz/findings
for target in "${targets[@]}"; do
    corpus=build-fuzz/corpus/$target
    log=build-fuzz/$target.log
    mkdir -p "$corpus"
    samples_of "$target" | while read -r sample; do cp "$sample" "$corpus/${sample//\//_}"; done
    if "build-fuzz/${target}_fuzz" -max_total_time="$seconds" -timeout=60 -rss_limit_mb=4096 \
        -artifact_prefix="build-fuzz/findings/$target-" "$corpus" >"$log" 2>&1; then
        echo "$target: $(tail -n 1 "$log")"
    else
        echo "$target: FAILED, see $log"
        status=1
    fi
done
exit "$status"
