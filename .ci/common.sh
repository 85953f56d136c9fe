# Sourced by each check. It runs in a scratch folder with its own environment, on a copy of the
# files that git tracks, so that no earlier build can hide a fault.
set -euo pipefail
project=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

debian() {
    if ! dpkg --status "$@" &>/dev/null; then
        $([ "$EUID" = 0 ] || echo sudo) sh -c "apt-get update -qq && apt-get install -y -qq $*"
    fi
}

new_environment() {
    "${PYTHON:-python$(cat "$project/.python-version")}" -m venv "$scratch/$1"
    source "$scratch/$1/bin/activate"
    pip install --quiet --upgrade pip setuptools
}

copy_project() {
    mkdir "$1"
    (cd "$project" && git ls-files -z | tar --null -T - -c) | tar -x -C "$1"
}

debian build-essential git
new_environment venv
copy_project source
