#!/usr/bin/env bash
# Installs what is missing, and runs every test in the optimised build and under ASan and UBSan.
# Arguments go to CMake, as in: tests/run.sh -DWEFT_STRICT=ON
set -euo pipefail
cd "$(dirname "$0")/.."
source launch/packages.sh

install_missing "${test_packages[@]}"
jobs=$(nproc)
passed=0
failed=0

# test_in FOLDER [OPTION...]: a build that fails, or a ctest that fails without naming a test, counts as one failure.
test_in() {
    local folder=$1 log=$1/tests.log status=0 ran succeeded
    if ! configure "$@" -DWEFT_TESTS=ON || ! cmake --build "$folder" --parallel "$jobs" --target all tests; then
        failed=$((failed + 1))
        return
    fi
    (cd "$folder" && ctest --parallel "$jobs" --output-on-failure --no-tests=error) | tee "$log" || status=$?
    ran=$(grep -E '^ *[0-9]+/[0-9]+ Test +#' "$log" | grep -cvF '***Skipped' || true)
    succeeded=$(grep -cE '^ *[0-9]+/[0-9]+ Test +#.* Passed +[0-9.]+ sec$' "$log" || true)
    passed=$((passed + succeeded))
    failed=$((failed + (ran > succeeded ? ran - succeeded : status != 0)))
}

test_in build "$@"
test_in build-asan -DWEFT_SANITIZE=ON "$@"
echo "$passed passed, $failed failed"
((failed == 0))
