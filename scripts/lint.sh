#!/usr/bin/env bash
# Checks every source ("lint"), or reformats them ("format"). Run it through ./dev.
set -euo pipefail

list() { git ls-files --cached --others --exclude-standard -- "$@"; }
mapfile -t cpp_files < <(list '*.cpp' '*.hpp' '*.inc')
mapfile -t scripts < <(list '*.sh' dev .ci/run)

if [[ $1 == format ]]; then
  clang-format -i "${cpp_files[@]}"
  .venv/bin/ruff check --quiet --select I --fix
  .venv/bin/ruff format --quiet
  exit
fi

clang-format --dry-run --Werror "${cpp_files[@]}"
shellcheck --external-sources "${scripts[@]}"
.venv/bin/ruff format --check
.venv/bin/ruff check
.venv/bin/mypy
list '*.cpp' | xargs -P "$(nproc)" -n 1 clang-tidy -p build --quiet \
  --extra-arg=-Wno-ignored-optimization-argument 2> >(grep -v 'warnings\? generated\.$' >&2)
echo "lint: no findings"
