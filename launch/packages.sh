# shellcheck shell=bash
# The Debian and Ubuntu packages that Weft needs, and installing those that are missing. Other scripts source this.

build_packages=(
    gcc libc6-dev cmake make ninja-build pkg-config openmpi-bin libopenmpi-dev libhwloc-dev libopenblas-openmp-dev
    libsleef-dev libyaml-dev libjansson-dev libprotobuf-c-dev protobuf-c-compiler zlib1g-dev libxxhash-dev
    libcsv-dev libisal-dev libdlpack-dev librandom123-dev libcunit1-dev
)
example_packages=("${build_packages[@]}" dataset-fashion-mnist)
test_packages=("${example_packages[@]}" libonnx-testdata iproute2)
# shellcheck disable=SC2034 # The scripts that source this file read it.
lint_packages=("${test_packages[@]}" git clang-format clang-tidy libomp-dev shellcheck python3-venv)

install_missing() {
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian or Ubuntu, so these packages or their like must be there already: $*" >&2
        return
    fi
    local package missing=() as_root=()
    for package in "$@"; do
        if [[ $(dpkg-query --show --showformat='${db:Status-Status} ' "$package" 2>/dev/null) != installed* ]]; then
            missing+=("$package")
        fi
    done
    if ((${#missing[@]} == 0)); then
        return
    fi
    if ((EUID != 0)); then
        if ! command -v sudo >/dev/null; then
            echo "There is no sudo. As root, run: apt-get install ${missing[*]}" >&2
            return 1
        fi
        as_root=(sudo)
    fi
    echo "Installing ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq || echo "apt-get update failed, so the package lists may be old." >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends -o DPkg::Lock::Timeout=120 "${missing[@]}" >&2
}

# configure FOLDER [OPTION...]: a new folder builds with Ninja, and an old one keeps its generator.
configure() {
    local generator=()
    if [[ ! -e $1/CMakeCache.txt ]] && command -v ninja >/dev/null; then
        generator=(-G Ninja)
    fi
    cmake -S . -B "$@" "${generator[@]}" --log-level=WARNING
}
