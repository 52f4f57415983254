# Sourced by the other scripts: `use_venv FOLDER EXTRAS` makes and enters a virtual environment.
# It installs again only when the dependencies have changed.

cd "$(dirname "${BASH_SOURCE[0]}")/.."

# On Windows, python3 is often only a link to the app store.
case $OSTYPE in msys* | cygwin*) default_python=python ;; *) default_python=python3 ;; esac

# Where a virtual environment keeps its programs. On Windows that is Scripts.
programs() {
    if [[ -d "$1/Scripts" ]]; then echo "$1/Scripts"; else echo "$1/bin"; fi
}

use_venv() {
    local folder=$1 extras=$2 wanted
    wanted="$PWD $extras $(cat pyproject.toml constraints.txt | cksum)"
    if [[ "$(cat "$folder/installed" 2>/dev/null)" != "$wanted" ]]; then
        echo "Installing recco$extras into $folder ..." >&2
        "${PYTHON:-$default_python}" -m venv "$folder"
        "$(programs "$folder")/python" -m pip install --quiet --constraint constraints.txt --editable ".$extras"
        echo "$wanted" >"$folder/installed"
    fi
    PATH="$PWD/$(programs "$folder"):$PATH"
}
