# The other scripts source this file from the project's root. It needs only Python 3.11 or newer.

# Airflow breaks with libraries that are newer than it, so installs see only what was published before a date.
PUBLISHED_BEFORE=2027-01-01
# The older Airflows that the tests also run on, each with such a date of its own.
OLDER_AIRFLOWS="3.3.2@2027-01-01 3.2.2@2026-06-15"

# With this variable set, every process and every Airflow task would compile its imports again.
unset PYTHONDONTWRITEBYTECODE

fail() {
    echo "$*" >&2
    exit 1
}

find_python() {
    for python in python3 python3.11 python3.12 python3.13 python3.14 python; do
        "$python" -c 'import sys; assert sys.version_info >= (3, 11); print(sys.executable)' 2>/dev/null && return
    done
    fail "sectionbot needs Python 3.11 or newer on the PATH."
}

find_uv() {
    for uv in uv "$PWD/.tools/bin/uv"; do
        # An old uv does not know dependency groups.
        "$uv" pip install --help 2>/dev/null | grep -q -e --group && echo "$uv" && return
    done
    echo "Fetching uv into .tools/" >&2
    if "$PYTHON" -m pip --version >/dev/null 2>&1; then
        "$PYTHON" -m pip install --quiet --upgrade --target .tools uv >&2
    else
        "$PYTHON" -m venv .tools >&2 && .tools/bin/pip install --quiet uv >&2
    fi || fail "Could not fetch uv. Install pip (apt-get install python3-pip) or uv, and run this again."
    echo "$PWD/.tools/bin/uv"
}

# install_into FOLDER DATE REQUIREMENTS...
install_into() {
    folder=$1 date=$2
    shift 2
    if [ ! -x "$folder/bin/python" ]; then
        echo "Installing into $folder/, which takes a minute the first time" >&2
        "$UV" venv --quiet --allow-existing --python "$PYTHON" "$folder"
    fi
    "$UV" pip install --quiet --python "$folder" --exclude-newer "$date" --editable . "$@"
}

PYTHON=$(find_python)
UV=$(find_uv)
