# Sourced by the other scripts: where things are, and how to install what is missing.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Outside the checkout, so that every clone shares one copy of PyTorch.
environments=${XDG_CACHE_HOME:-$HOME/.cache}/feedline

# need_packages NAME...: installs the Debian or Ubuntu packages that are missing.
need_packages() {
    if ! command -v dpkg-query >/dev/null; then
        echo "Not Debian or Ubuntu; assuming that these are installed: $*" >&2
        return
    fi
    local missing=() as_root=() name
    for name in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null) == installed* ]] ||
            missing+=("$name")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    echo "Installing ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# need_minio: installs the S3 server of the tests, which Debian lacks. Without it they are skipped.
need_minio() {
    [[ -x $environments/servers/bin/minio ]] || command -v minio >/dev/null && return
    if ! command -v micromamba >/dev/null; then
        echo "The tests of S3 need MinIO, or micromamba to install it with." >&2
        return
    fi
    echo "Installing MinIO into $environments/servers" >&2
    micromamba create --yes --quiet --prefix "$environments/servers" --override-channels \
        --channel conda-forge minio-server
}

# configure FOLDER [CMAKE-OPTION...]: installs what a build needs, and sets one up in the folder.
configure() {
    local packages generator=()
    mapfile -t packages <"$root/scripts/packages.txt"
    need_packages "${packages[@]}"
    [[ -e $1/CMakeCache.txt ]] || generator=(-G Ninja)
    cmake -S "$root" -B "$1" "${generator[@]}" --log-level=WARNING \
        -DFEEDLINE_WERROR="${FEEDLINE_WERROR:-OFF}" "${@:2}" >/dev/null
}

# test_processes: how many pytest processes to run. Tests often wait, so there is one more than there
# are cores. Each imports PyTorch and starts daemons of its own, which is why there are at most eight.
test_processes() {
    local wanted=$(($(nproc) + 1))
    echo $((wanted < 8 ? wanted : 8))
}

# use_environment NAME REQUIREMENTS: puts a virtual environment that satisfies the file on PATH.
use_environment() {
    local folder=$environments/$1 requirements=$2
    if ! cmp -s "$requirements" "$folder/requirements.txt"; then
        need_packages python3 python3-venv
        echo "Installing the Python packages of $requirements into $folder" >&2
        [[ -x $folder/bin/pip ]] || python3 -m venv "$folder"
        "$folder/bin/pip" install --quiet --requirement "$requirements"
        cp "$requirements" "$folder/requirements.txt"
    fi
    export PATH=$folder/bin:$PATH
}

# slim_libavif FILE FOLDER COMPILER: puts a copy of libavif in the folder that needs no AV1 codec but
# dav1d. Its usual builds also link three encoders, which are ten times as large and are never
# called here. libav1stubs.so, with functions of their names that trap, takes their place.
slim_libavif() {
    local copy=$2/${1##*/} name removals=()
    nm --dynamic --undefined-only --just-symbols "$1" | grep -E '^(aom_|rav1e_|svt_|Libgav1)' |
        sed 's/.*/void &(void) { __builtin_trap(); }/' |
        "$3" -shared -fPIC -x c - -Wl,-soname,libav1stubs.so -o "$2/libav1stubs.so"
    for name in $(patchelf --print-needed "$1" | grep -E '^lib(aom|rav1e|SvtAv1|gav1)'); do
        removals+=(--remove-needed "$name")
    done
    # The file may be a hard link into a package cache, so it is never changed in place.
    patchelf "${removals[@]}" --add-needed libav1stubs.so --output "$copy.new" "$1"
    chmod +x "$copy.new"
    mv "$copy.new" "$copy"
}
