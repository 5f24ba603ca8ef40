#!/usr/bin/env bash
# Checks every source ("lint"), or reformats them ("format"). Run it through ./dev.
set -euo pipefail

list() { git ls-files --cached --others --exclude-standard -- "$@"; }
mapfile -t cpp_files < <(list '*.cpp' '*.hpp' '*.inc' '*.h' '*.cu' '*.cuh')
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
# The largest units go first, so that the cores finish together.
sed -n 's/^ *"file": "\(.*\)",\?$/\1/p' build/lint/compile_commands.json | xargs -d '\n' ls -S |
  xargs -d '\n' -P "$(nproc)" -n 1 clang-tidy -p build/lint --config-file=.clang-tidy --quiet \
    --extra-arg=-Wno-ignored-optimization-argument --extra-arg=-Wno-unknown-warning-option \
    2> >(grep -v 'warnings\? generated\.$' >&2)
echo "lint: no findings"
